// Fetching the pages of the current search, and saying so when there are none.

import { call } from "./api.js";
import { showFacets } from "./chips.js";
import { $, el } from "./dom.js";
import { showTiles } from "./grid.js";
import { language, t } from "./language.js";
import { profile } from "./profile.js";
import { image, isFiltered, isPrecise, isSearch, params, query } from "./state.js";
import { status } from "./status.js";

const PAGE = 60;
const FACETS = 16;
const FACET_PAUSE = 300; // They cost more than a search, so they wait until typing stops.
const LOOKING_PAUSE = 500; // With its regions stored, a precise search is over by then.

export let items = [];
let current = {};

export async function search({ again = false } = {}) {
  const order = {};
  if (isSearch() && isPrecise()) order.precise = true;
  if (isSearch() && profile()) order.profile = profile();
  const asked = { query: query(), order, image: image(), searching: isSearch() };
  // Going back in history gives a copy of the file, so files are compared by their description.
  const key = JSON.stringify([
    asked.query,
    order,
    ["name", "size", "lastModified"].map((part) => asked.image?.[part]),
  ]);
  if (key === current.key && !again) return current.loading;
  current.stop?.abort();
  const run = (current = { ...asked, key, offset: 0, stop: new AbortController() });
  if (!again) scrollTo(0, 0);
  $("#grid").ariaBusy = !again;
  sayLooking(false);
  const waiting = order.precise && setTimeout(() => run === current && sayLooking(true), LOOKING_PAUSE);
  await nextPage();
  clearTimeout(waiting);
  if (run !== current) return;
  sayLooking(false);
  if (items.length) setTimeout(loadFacets, FACET_PAUSE, run);
}

const sayLooking = (looking) =>
  $("#looking").replaceChildren(...(looking ? [el("progress", { ariaHidden: true }), t("looking")] : []));

export function nextPage() {
  const run = current;
  if (!run.ended) run.loading ??= loadPage(run).finally(() => (run.loading = null));
  return run.loading;
}

export const hasMore = () => !current.ended;

export const isOnFirstPage = () => current.offset <= PAGE && !current.loading;

function ask(run, extra) {
  const asked = [...run.query, ...Object.entries(run.searching ? { fold: true, ...extra } : extra)];
  const upload = run.image ? { method: "POST", body: run.image } : {};
  return call(run.searching ? "search" : "items", asked, { signal: run.stop.signal, ...upload });
}

async function loadPage(run) {
  let page = [];
  let problem;
  try {
    const reply = await ask(run, { limit: PAGE, offset: run.offset, ...run.order });
    page = reply.hits ?? reply.items;
  } catch (error) {
    problem = error.message;
  }
  if (run !== current) return;
  // Indexing may push an item from one page to the next.
  items = [...new Map([...(run.offset ? items : []), ...page].map((item) => [item.id, item])).values()];
  run.offset += page.length;
  run.ended = page.length < PAGE;
  show(run, problem);
}

async function loadFacets(run) {
  const reply = await ask(run, { limit: 1, facets: FACETS, tag_lang: language }).catch(() => ({
    facets: [],
  }));
  if (run === current) showFacets(reply.facets);
}

function show(run, problem) {
  const cut = run.searching && params().get("cutoff") !== "false";
  const bare = !status.items && !run.searching && !isFiltered();
  $("#grid").ariaBusy = false;
  showTiles(items);
  $("#heading").textContent = items.length ? t(cut ? "matches" : run.searching ? "closest" : "newest") : "";
  $("#count").hidden = run.searching || isFiltered() || !items.length;
  $("#onward").hidden = run.ended;
  $("#nearest").hidden = !run.ended || !cut || Boolean(problem) || !status.items;
  $("#nearest").classList.toggle("primary", !items.length);
  $("#notice").hidden = items.length > 0 && !problem;
  const [title, hint] = problem
    ? [t("failed"), problem]
    : bare
      ? [t("empty"), status.indexing ? `${t("indexing")}…` : "babelens serve ~/Pictures"]
      : [t("nothing"), t("nothingHint")];
  $("#notice h2").textContent = title;
  $("#notice p").textContent = hint;
  if (!items.length) showFacets([]);
  // Observing afresh reports a button that is still in view, as on a tall screen.
  nearEnd.disconnect();
  nearEnd.observe($("#onward"));
}

const nearEnd = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && nextPage(), {
  rootMargin: "600px",
});
$("#onward").onclick = nextPage;
