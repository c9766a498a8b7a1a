// The part of a picture that matched, outlined on top of it.

import { inCatalogue, setAttributes, svg } from "./dom.js";
import { params } from "./state.js";

const ALIGNMENTS = ["Min", "Mid", "Max"];
const RELEVANT = 0.5;

export function regionOf(item) {
  // Among the nearest anyway, the best corner of a picture that does not match is chance.
  if (params().get("cutoff") === "false" && item.relevance < RELEVANT) return null;
  // A hit does not say which of a catalogue item's pictures matched, and only the first is shown.
  return inCatalogue(item) && item.paths.length > 1 ? null : item.region;
}

export const overlay = () =>
  svg("svg", { class: "region", "aria-hidden": true, hidden: "" }, svg("path"), svg("rect"));

/**
 * The overlay has the picture's box and proportions, so the browser fits both alike at every size.
 * A picture that is cropped to `cover` a square is moved toward the region, whose outline ends at its edge.
 */
export function outline(element, picture, region, cover = false) {
  const { naturalWidth: width, naturalHeight: height, complete } = picture;
  const drawn = Boolean(region && complete && width);
  element.toggleAttribute("hidden", !drawn);
  picture.style.objectPosition = "";
  if (!drawn) return;
  const { left, top, right, bottom } = region;
  const side = (from, to) => (cover ? 1 + Math.sign(Math.round(10 * (from + to - 1))) : 1);
  const [across, down] = [side(left, right), side(top, bottom)];
  picture.style.objectPosition = `${50 * across}% ${50 * down}%`;
  setAttributes(element, {
    viewBox: `0 0 ${width} ${height}`,
    preserveAspectRatio: `x${ALIGNMENTS[across]}Y${ALIGNMENTS[down]} ${cover ? "slice" : "meet"}`,
  });
  const inView = (from, to, length, place) => {
    const seen = cover ? Math.min(width, height) : length;
    const start = ((length - seen) * place) / 2;
    const first = Math.max(from * length, start);
    return [first, Math.min(to * length, start + seen) - first];
  };
  const [[x, wide], [y, high]] = [inView(left, right, width, across), inView(top, bottom, height, down)];
  const [shade, frame] = element.children;
  shade.setAttribute("d", `M0 0H${width}V${height}H0Z M${x} ${y}v${high}h${wide}v${-high}Z`);
  setAttributes(frame, { x, y, width: wide, height: high });
}
