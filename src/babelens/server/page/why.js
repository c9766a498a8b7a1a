// What moved a hit: each part of its score, and where in the picture it matched.

import { el } from "./dom.js";
import { number, t } from "./language.js";
import { regionOf } from "./region.js";

const NEGLIGIBLE = 0.00005;
const POINTS = { minimumFractionDigits: 2, maximumFractionDigits: 2 };

/** In hundredths of the score, the largest first. The plain score would dwarf the bars, so it has none. */
export function reasons(item) {
  const { plain, ...lifts } = item.why;
  const moves = Object.entries(lifts)
    .filter(([name, lift]) => name === "fallback" || Math.abs(lift) >= NEGLIGIBLE)
    .sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));
  const row = (name, bar, value, signDisplay) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, t(`why.${name}`) ?? name),
      el("td", {}, bar),
      el("td", {}, el("bdi", {}, number(100 * value, { ...POINTS, signDisplay }))),
    );
  const bar = (lift) => {
    const element = el("span", { className: lift < 0 ? "bar loss" : "bar" });
    element.style.width = `${50 * Math.abs(lift / (moves[0][1] || 1))}%`;
    return element;
  };
  const rows = moves.map(([name, lift]) => row(name, bar(lift), lift, "exceptZero"));
  const region = regionOf(item);
  return [
    el("table", { className: "why" }, row("plain", null, plain), ...rows),
    region && el("p", { className: "where" }, `${t("region")}: ${place(region)}`),
  ];
}

/** For those who cannot see the outline. */
function place({ left, top, right, bottom }) {
  if (Math.abs(left + right - 1) + Math.abs(top + bottom - 1) < 0.1) return t("middle");
  return t(`${top + bottom < 1 ? "top" : "bottom"}${left + right < 1 ? "Left" : "Right"}`);
}
