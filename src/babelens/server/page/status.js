// Following the library as it is indexed, by this server or by another process.

import { call } from "./api.js";
import { $ } from "./dom.js";
import { number, t } from "./language.js";

export let status = {};

export async function readStatus() {
  let problem;
  try {
    status = await call("status");
    problem = status.problem;
  } catch (error) {
    problem = `${t("failed")}: ${error.message}`;
  }
  const { ready, indexing, progress, items = 0 } = status;
  const [label, bar] = $("#activity").children;
  const steps = ready && progress?.total ? ` ${number(progress.done)} / ${number(progress.total)}` : "…";
  label.textContent = t(ready ? "indexing" : "loading") + steps;
  if (progress?.total) bar.value = progress.done / progress.total;
  else bar.removeAttribute("value");
  $("#activity").hidden = Boolean(problem) || (ready && !indexing);
  $("#count").textContent = number(items);
  $("#problem").hidden = !problem;
  $("#problem").textContent = problem ?? "";
}

export async function followStatus(onChange) {
  const summary = () => [status.items, status.ready, status.indexing].join();
  for (;;) {
    const before = summary();
    await new Promise((done) => setTimeout(done, status.ready && !status.indexing ? 5000 : 1500));
    if (!document.hidden) await readStatus();
    if (summary() !== before) onChange();
  }
}
