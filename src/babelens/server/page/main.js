// Starts the page, and redraws it whenever the address changes.

import { signInFromLink } from "./api.js";
import { showTerms } from "./chips.js";
import { showDetail } from "./detail.js";
import { $, icon } from "./dom.js";
import { listenToFilters, listenToImages, listenToTyping } from "./inputs.js";
import { offerLanguages, translate } from "./language.js";
import { listenToProfile } from "./profile.js";
import { isOnFirstPage, search } from "./results.js";
import { isPrecise, onChange, params } from "./state.js";
import { followStatus, readStatus, status } from "./status.js";

async function draw() {
  document.title = [params().get("q"), "Babelens"].filter(Boolean).join(" · ");
  $("#precise").checked = isPrecise();
  showTerms();
  if (!params().has("open")) showDetail(); // Closing need not wait for the search.
  await search();
  showDetail();
}

for (const element of document.querySelectorAll("[data-icon]")) element.prepend(icon(element.dataset.icon));
translate();
listenToTyping();
listenToImages();
listenToFilters();
await signInFromLink();
await readStatus();
if (status.languages) offerLanguages(status);
listenToProfile(() => search({ again: true }));
onChange(draw);
draw();
// New pictures come in only while that moves nothing that someone is looking at.
// A precise search would look closer at each new arrival, and so waits for indexing to end.
followStatus(() => {
  const settled = isOnFirstPage() && scrollY < 100 && !$("dialog[open]") && !(isPrecise() && status.indexing);
  if (settled) search({ again: true });
});
