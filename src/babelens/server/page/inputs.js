// What changes the search: typing, a dropped or pasted image, the filters and the precise switch.

import { $, discloses } from "./dom.js";
import { change, isPrecise, params, refine } from "./state.js";

const PAUSE = 180;
const PRECISE_PAUSE = 800; // A half-typed word would cost a first look at pictures that nobody wants.

export function listenToTyping() {
  const box = $("#q");
  let timer;
  let typing = false; // A run of typing makes one history entry.
  const send = () => {
    clearTimeout(timer);
    if (box.value === (params().get("q") ?? "")) return;
    refine((next) => (box.value ? next.set("q", box.value) : next.delete("q")), { replace: typing });
    typing = true;
  };
  // Half-composed text, such as Latin letters on their way to kanji, is not a query.
  const sendSoon = ({ isComposing }) => {
    clearTimeout(timer);
    if (!isComposing) timer = setTimeout(send, isPrecise() ? PRECISE_PAUSE : PAUSE);
  };
  box.addEventListener("input", sendSoon);
  box.addEventListener("compositionend", sendSoon);
  box.addEventListener("compositionstart", () => clearTimeout(timer));
  box.onblur = () => (typing = false);
  $("#box").onsubmit = (event) => {
    event.preventDefault();
    send();
    typing = false;
    if (matchMedia("(hover: none)").matches) box.blur(); // The keyboard would cover the hits.
  };
  const restore = () => {
    clearTimeout(timer);
    box.value = params().get("q") ?? "";
    typing = false;
  };
  addEventListener("popstate", restore);
  if (!box.value) restore();
  else send(); // Typed while the page was loading.
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input:not(#precise), select") || $("dialog[open]")) return;
    event.preventDefault();
    box.focus();
    box.select();
  });
}

export function listenToImages() {
  const use = (image) => image && refine(() => {}, { image });
  $("#pick").onclick = () => $("#file").click();
  $("#file").onchange = ({ target }) => {
    use(target.files[0]);
    target.value = "";
  };
  addEventListener("paste", (event) => {
    if (!event.clipboardData.files.length) return;
    event.preventDefault();
    use(event.clipboardData.files[0]);
  });
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    $("#drop").hidden = false;
  });
  addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || ($("#drop").hidden = true));
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    $("#drop").hidden = true;
    use(event.dataTransfer.files[0]);
  });
}

export function listenToFilters() {
  const form = $("#filters");
  const show = discloses($("#narrow"), form);
  form.onsubmit = (event) => {
    event.preventDefault();
    refine((next) => {
      for (const [name, value] of new FormData(form)) {
        if (!value.trim() || next.has(name, value)) continue;
        next[["since", "until"].includes(name) ? "set" : "append"](name, value);
      }
    });
    form.reset();
    show(false);
  };
  $("#precise").onchange = ({ target }) =>
    change((next) => (target.checked ? next.set("precise", "true") : next.delete("precise")));
  $("#nearest").onclick = () => change((next) => next.set("cutoff", "false"));
}
