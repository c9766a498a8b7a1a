// Building elements. Names, tags and queries only ever become text nodes.

export const $ = (selector) => document.querySelector(selector);

export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  element.append(...children);
  return setAttributes(element, attributes);
}

export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export const icon = (name) =>
  svg("svg", { "aria-hidden": true }, svg("use", { href: `page/icons.svg#${name}` }));

/** Lets a button open and close a form, and gives the function that does so. The focus follows. */
export function discloses(button, form) {
  const show = (open) => {
    form.hidden = !open;
    button.ariaExpanded = open;
    (open ? form.elements[0] : button).focus();
  };
  button.onclick = () => show(form.hidden);
  form.onkeydown = ({ key }) => void (key === "Escape" && show(false));
  return show;
}

export const iconButton = (name, title, onclick) =>
  el("button", { className: "round", title, ariaLabel: title, onclick }, icon(name));

/** Text of unknown direction, which must not reorder what is around it. */
export const isolated = (text) => el("bdi", {}, String(text));

/** The step that a left or right arrow key means, in the page's direction. */
export const sideways = (key) => ({ ArrowLeft: -1, ArrowRight: 1 })[key] * (document.dir === "rtl" ? -1 : 1);

export const inCatalogue = (item) => !item.id.startsWith("photo:");

export const nameOf = (item) => (inCatalogue(item) ? item.id : item.path.split(/[\\/]/).at(-1));
