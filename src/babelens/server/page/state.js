// The address holds the search, under the API's own names. An image is too large for it, and rides in
// the history entry instead.

const TERMS = ["q", "also", "like"];
const AGAINST = ["without", "unlike"];
const FILTERS = ["since", "until", "type", "where", "tag"];

export const params = () => new URLSearchParams(location.search);

export const image = () => history.state?.image ?? null;

export const isSearch = () => Boolean(image()) || TERMS.some((name) => params().get(name)?.trim());

export const isPrecise = () => params().get("precise") === "true";

export const isFiltered = () => FILTERS.some((name) => params().has(name));

/** What the server is asked. Terms that count against pictures need one that counts for them. */
export function query() {
  const names = isSearch() ? [...TERMS, ...AGAINST, ...FILTERS, "cutoff"] : FILTERS;
  return [...params()].filter(([name]) => names.includes(name));
}

export function change(edit, { replace = false, ...entry } = {}) {
  const next = params();
  edit(next);
  const address = location.pathname + (next.size ? `?${next}` : "");
  history[replace ? "replaceState" : "pushState"]({ image: image(), ...entry }, "", address);
  dispatchEvent(new Event("statechange"));
}

/** A change to the search itself, which starts from the relevant hits again. */
export const refine = (edit, options) =>
  change((next) => {
    next.delete("open");
    next.delete("cutoff");
    edit(next);
  }, options);

export const add = (name, value) => refine((next) => next.has(name, value) || next.append(name, value));

export function weighted(term) {
  const [, text, weight = 1] = term.match(/^(.*?)(?:\^(\d{1,3}(?:\.\d+)?))?$/s);
  return { text, weight: Number(weight) };
}

/** "More like this" is `like`, and "less like this" is `unlike`. The later one wins. */
export const steer = (name, id) =>
  refine((next) => {
    for (const [key, term] of [...next]) {
      if (key.endsWith("like") && weighted(term).text === id) next.delete(key, term);
    }
    next.append(name, `${id}^1`);
  });

export function onChange(listener) {
  addEventListener("statechange", listener);
  addEventListener("popstate", listener);
}
