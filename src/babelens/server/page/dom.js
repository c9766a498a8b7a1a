// Building elements. Names, tags and queries only ever become text nodes.

export const $ = (selector) => document.querySelector(selector);

export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `page/icons.svg#${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.append(use);
  return svg;
}

export const iconButton = (name, title, onclick) =>
  el("button", { className: "round", title, ariaLabel: title, onclick }, icon(name));

/** Text of unknown direction, which must not reorder what is around it. */
export const isolated = (text) => el("bdi", {}, String(text));

/** The step that a left or right arrow key means, in the page's direction. */
export const sideways = (key) => ({ ArrowLeft: -1, ArrowRight: 1 })[key] * (document.dir === "rtl" ? -1 : 1);

export const inCatalogue = (item) => !item.id.startsWith("photo:");

export const nameOf = (item) => (inCatalogue(item) ? item.id : item.path.split(/[\\/]/).at(-1));
