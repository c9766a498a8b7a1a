// The tiles, and moving among them by keyboard.

import { thumbnail } from "./api.js";
import { $, el, icon, iconButton, inCatalogue, isolated, nameOf, sideways } from "./dom.js";
import { number, t } from "./language.js";
import { choose } from "./profile.js";
import { outline, overlay, regionOf } from "./region.js";
import { change, isSearch } from "./state.js";

const grid = $("#grid");
let tiles = new Map();

/** A tile that is already there stays in the page, so that it neither flickers nor loses the focus. */
export function showTiles(items) {
  const kept = tiles;
  tiles = new Map(items.map((item) => [item.id, kept.get(item.id) ?? tile(item)]));
  for (const [id, old] of kept) if (!tiles.has(id)) old.remove();
  const searching = isSearch();
  items.forEach((item, place) => {
    const { id, copies = [] } = item;
    const element = tiles.get(id);
    const [button, badge, actions] = element.children;
    const [picture, region] = button.children;
    const draw = () => outline(region, picture, regionOf(item), !inCatalogue(item));
    picture.onload = () => {
      picture.classList.add("loaded");
      draw();
    };
    draw();
    badge.hidden = !copies.length;
    badge.lastChild.textContent = number(copies.length + 1);
    actions.lastChild.hidden = !searching;
    if (grid.children[place] !== element) grid.insertBefore(element, grid.children[place] ?? null);
  });
}

export const focusTile = (id) => tiles.get(id)?.firstChild.focus();

function tile(item) {
  const picture = el("img", { loading: "lazy", decoding: "async", alt: "", src: thumbnail(item.id) });
  picture.onerror = () => picture.replaceWith(el("span", { className: "missing" }, isolated(nameOf(item))));
  const onclick = () => change((next) => next.set("open", item.id), { opened: true });
  const actions = [
    iconButton("more", t("more"), () => choose("like", item.id)),
    iconButton("less", t("less"), () => choose("unlike", item.id)),
  ];
  for (const action of actions) action.tabIndex = -1; // The detail view has them for the keyboard.
  return el(
    "li",
    { className: inCatalogue(item) ? "tile product" : "tile" },
    el("button", { ariaLabel: nameOf(item), onclick }, picture, overlay()),
    el("span", { className: "badge" }, icon("copies"), el("span")),
    el("span", { className: "actions" }, ...actions),
    inCatalogue(item) && el("span", { className: "caption", ariaHidden: true }, isolated(item.id)),
  );
}

grid.onkeydown = (event) => {
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { ArrowUp: -columns, ArrowDown: columns }[event.key] ?? sideways(event.key);
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const place = [...grid.children].indexOf(event.target.closest("li")) + step;
  (place < 0 ? $("#q") : grid.children[place]?.firstChild)?.focus();
};

$("#q").onkeydown = (event) => {
  if (event.key !== "ArrowDown" || event.isComposing) return;
  event.preventDefault();
  grid.firstChild?.firstChild.focus();
};
