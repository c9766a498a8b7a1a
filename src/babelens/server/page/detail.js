// One picture, large, with its tags, date and files. The address says which.

import { call, thumbnail } from "./api.js";
import { tagChip } from "./chips.js";
import { $, el, icon, isolated, nameOf, sideways } from "./dom.js";
import { focusTile } from "./grid.js";
import { date, language, t } from "./language.js";
import { choose } from "./profile.js";
import { outline, overlay, regionOf } from "./region.js";
import { hasMore, items, nextPage } from "./results.js";
import { add, change, isPrecise, isSearch, params } from "./state.js";
import { reasons } from "./why.js";

const dialog = $("#detail");
const region = overlay();
$("#large").after(region);
let shown = null;
let stop;

export async function showDetail() {
  const id = params().get("open");
  if (id === shown) return;
  const last = shown;
  shown = id;
  stop?.abort();
  if (!id) {
    dialog.close();
    return focusTile(last);
  }
  const { signal } = (stop = new AbortController());
  const place = placeOf(id);
  const item =
    items[place] ?? (await call(`items/${encodeURIComponent(id)}`, {}, { signal }).catch(() => null));
  if (signal.aborted) return;
  if (!item) return close();
  showPicture(item);
  $("#previous").ariaDisabled = place < 1;
  $("#next").ariaDisabled = place < 0 || (place === items.length - 1 && !hasMore());
  const tags = el("div", { className: "chips" });
  const tagSection = Object.assign(section("tags", tags), { hidden: true });
  $("aside").replaceChildren(...facts(item, tagSection).filter(Boolean));
  if (!dialog.open) dialog.showModal();
  if (!dialog.contains(document.activeElement)) $("#close").focus();
  const asked = { id, lang: language, precise: isPrecise() };
  const reply = await call("tags", asked, { signal }).catch(() => ({ tags: [] }));
  tags.append(...reply.tags.map(tagChip));
  tagSection.hidden = !reply.tags.length;
}

const placeOf = (id) => items.findIndex((item) => item.id === id);

const section = (title, ...content) => el("section", {}, el("h3", {}, t(title)), ...content);

/** The grid's own thumbnail stands in until the large one has come. */
function showPicture(item) {
  const [preview, large] = [$("#preview"), $("#large")];
  const side = Math.max(innerWidth, innerHeight) * devicePixelRatio > 1500 ? 2048 : 1280;
  const draw = () => outline(region, preview, regionOf(item));
  large.onload = () => (large.hidden = false);
  Object.assign(preview, { onload: draw, src: thumbnail(item.id) });
  draw();
  Object.assign(large, { hidden: true, alt: nameOf(item), src: thumbnail(item.id, side) });
}

function facts(item, tagSection) {
  const steering = (name, label, className) =>
    el("button", { className, onclick: () => choose(name, item.id) }, icon(label), t(label));
  const attributes = Object.entries(item.attributes).filter(([, value]) => value !== null);
  const files = item.paths.filter((path) => !path.startsWith("upload:"));
  return [
    el(
      "div",
      {},
      el("h2", { id: "name" }, isolated(nameOf(item))),
      item.taken && el("time", {}, date(item.taken)),
    ),
    el(
      "div",
      { className: "steer" },
      steering("like", "more", "button primary"),
      isSearch() && steering("unlike", "less", "button"),
    ),
    item.why?.plain !== undefined && section("why", ...reasons(item)),
    tagSection,
    attributes.length && el("dl", {}, ...attributes.flatMap(attribute)),
    files.length && section("path", ...files.map((path) => el("p", { className: "path", dir: "ltr" }, path))),
    item.copies?.length &&
      section("copies", el("div", { className: "chips copies" }, ...item.copies.map(copy))),
  ];
}

function attribute([name, given]) {
  const filter = (value) =>
    el("button", { onclick: () => add("where", `${name}=${value}`) }, isolated(value));
  return [el("dt", {}, isolated(name)), el("dd", { className: "chips" }, ...[given].flat().map(filter))];
}

const copy = (item) =>
  el(
    "button",
    { title: item.path, onclick: () => open(item.id) },
    el("img", { src: thumbnail(item.id), alt: nameOf(item) }),
  );

const open = (id) => change((next) => next.set("open", id), { replace: true, opened: history.state?.opened });

/** Closing undoes the opening, so that Back does not open it again. */
function close() {
  if (history.state?.opened) history.back();
  else change((next) => next.delete("open"), { replace: true });
}

async function step(by) {
  const from = shown;
  if (placeOf(from) + by === items.length) await nextPage();
  const item = from === shown && placeOf(from) >= 0 && items[placeOf(from) + by];
  if (item) open(item.id);
}

$("#close").onclick = () => dialog.close();
dialog.onclose = () => shown && !dialog.open && close();
$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
dialog.onkeydown = ({ key, altKey, metaKey }) => {
  if (sideways(key) && !altKey && !metaKey) step(sideways(key));
};
