// The chosen language names the tags. The interface follows where it has strings, and is English elsewhere.

import { $, el } from "./dom.js";
import { change, params } from "./state.js";

const INTERFACE = "ar de en es fr he hi id it ja ko pt ru tr vi zh".split(" ");
const RIGHT_TO_LEFT = ["ar", "he"];

const asked = [params().get("lang"), localStorage.getItem("lang"), navigator.language, "en"].find(isTag);
const locale = new Intl.Locale(asked).maximize();
const spoken = INTERFACE.includes(locale.language) ? locale.language : "en";
const strings = await (await fetch(`page/strings/${spoken}.json`)).json();

export let language = "en";

export const t = (key) => strings[key];
export const number = (value, options) => value.toLocaleString(asked, options);
export const date = (moment) =>
  new Date(moment).toLocaleString(asked, { dateStyle: "long", timeStyle: "short" });

export function translate() {
  Object.assign(document.documentElement, {
    lang: spoken,
    dir: RIGHT_TO_LEFT.includes(spoken) ? "rtl" : "ltr",
  });
  for (const element of document.querySelectorAll("[data-text], [data-label], [data-title]")) {
    const { text, label, placeholder, title } = element.dataset;
    if (text) element.textContent = t(text);
    if (label) element.ariaLabel = t(label);
    if (label && element.matches("button")) element.title = t(label);
    if (title) element.title = t(title);
    if (placeholder) element.placeholder = t(placeholder);
  }
}

export function offerLanguages({ languages, complete_languages: complete }) {
  const forms = [asked, `${locale.language}-${locale.script}`, locale.language];
  language = forms.find((tag) => languages.includes(tag)) ?? "en";
  const options = (tags) =>
    tags
      .map((tag) => new Option(ownName(tag), tag, false, tag === language))
      .sort((a, b) => a.text.localeCompare(b.text));
  const partial = languages.filter((tag) => !complete.includes(tag));
  $("#language").replaceChildren(...options(complete), el("hr"), ...options(partial));
  $("#language").onchange = ({ target }) => {
    localStorage.setItem("lang", target.value);
    change((next) => next.set("lang", target.value), { replace: true });
    location.reload();
  };
}

function ownName(tag) {
  const name = new Intl.DisplayNames([tag, spoken], { type: "language" }).of(tag);
  return name[0].toLocaleUpperCase(tag) + name.slice(1);
}

function isTag(tag) {
  try {
    return Boolean(new Intl.Locale(tag).language);
  } catch {
    return false;
  }
}
