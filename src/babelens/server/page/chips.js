// Chips: the terms and filters of the search, and tags that narrow it.

import { thumbnail } from "./api.js";
import { $, el, icon, iconButton, isolated } from "./dom.js";
import { language, number, t } from "./language.js";
import { add, change, image, params, refine, weighted } from "./state.js";

const WEIGHTS = [0.5, 1, 2];
const TERM_LABELS = { also: null, without: "without", like: "more", unlike: "less" };
const FILTER_LABELS = { since: "since", until: "until", type: "type", where: null, tag: null };

// The address holds a tag's id, which is the same in every language. Its name outlives a reload here.
const nameKey = (concept) => `${language} ${concept}`;
const remember = (tag) => sessionStorage.setItem(nameKey(tag.concept), JSON.stringify(tag));
const recall = (concept) => JSON.parse(sessionStorage.getItem(nameKey(concept))) ?? { label: concept };

const tagText = (tag) => [isolated(tag.label), tag.untranslated && el("small", {}, t("untranslated"))];

export function tagChip(tag) {
  const onclick = () => {
    remember(tag);
    add("tag", tag.concept ?? tag.label);
  };
  const className = tag.untranslated ? "chip untranslated" : "chip";
  return el(
    "button",
    { className, onclick },
    ...tagText(tag),
    tag.count && el("small", {}, number(tag.count)),
  );
}

export function showFacets(facets) {
  const isChosen = (facet) => params().has("tag", facet.concept);
  $("#facets").replaceChildren(...facets.filter((facet) => !isChosen(facet)).map(tagChip));
  if (facets.some(isChosen)) {
    facets.filter(isChosen).forEach(remember);
    showTerms();
  }
}

export function showTerms() {
  const buttons = () => [...$("#terms").querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  const chips = [...params()].map(([name, value]) => {
    const remove = () => refine((next) => next.delete(name, value));
    if (Object.hasOwn(TERM_LABELS, name)) return chip(remove, ...termParts(name, value));
    if (name === "tag") return chip(remove, ...tagText(recall(value)));
    return Object.hasOwn(FILTER_LABELS, name) && chip(remove, caption(FILTER_LABELS[name]), isolated(value));
  });
  $("#terms").replaceChildren(...[image() && imageChip(), ...chips].filter(Boolean));
  if (focused >= 0) (buttons()[focused] ?? $("#q")).focus();
}

const caption = (key) => key && el("small", {}, t(key));

const chip = (remove, ...parts) =>
  el("span", { className: "chip" }, ...parts, iconButton("close", t("remove"), remove));

function termParts(name, term) {
  const { text, weight } = weighted(term);
  const heavier = `${text}^${WEIGHTS.find((other) => other > weight) ?? WEIGHTS[0]}`;
  const onclick = () =>
    change((next) => {
      const entries = [...next];
      for (const [key] of entries) next.delete(key);
      for (const [key, value] of entries) next.append(key, key === name && value === term ? heavier : value);
    });
  const label = TERM_LABELS[name];
  const shown = name.endsWith("like")
    ? [el("img", { src: thumbnail(text), alt: "" }), t(label)]
    : [caption(label), isolated(text)];
  return [
    ...shown,
    el("button", { className: "weight", dir: "ltr", title: t("weight"), onclick }, `×${number(weight)}`),
  ];
}

function imageChip() {
  const preview = el("img", { src: URL.createObjectURL(image()), alt: "" });
  preview.onload = preview.onerror = ({ type }) => {
    URL.revokeObjectURL(preview.src);
    if (type === "error") preview.replaceWith(icon("image")); // Browsers cannot show HEIC or RAW.
  };
  return chip(() => refine(() => {}, { image: null }), preview, isolated(image().name));
}
