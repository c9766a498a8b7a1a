// History, which is off until a profile is named. The name stays out of the address, which gets shared.

import { call } from "./api.js";
import { $, discloses } from "./dom.js";
import { t } from "./language.js";
import { steer } from "./state.js";

const form = $("#history");

export const profile = () => localStorage.getItem("profile");

/** "More like this" or "Less like this". Only these add to a history. */
export function choose(name, id) {
  steer(name, id);
  if (!profile()) return;
  const body = JSON.stringify({ [name]: [id] });
  const headers = { "Content-Type": "application/json" };
  call("history", { profile: profile() }, { method: "POST", headers, body }).catch(fail);
}

export function listenToProfile(onChange) {
  const use = (name) => {
    if (name) localStorage.setItem("profile", name);
    else localStorage.removeItem("profile");
    showProfile();
    show(false);
    onChange();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    use(form.profile.value.trim().normalize());
  };
  $("#off").onclick = () => use(null);
  $("#erase").onclick = () =>
    call("history", { profile: profile() }, { method: "DELETE" }).then(() => {
      form.outcome.value = t("erased");
      onChange();
    }, fail);
  addEventListener("storage", showProfile); // From another tab.
  showProfile();
}

const show = discloses($("#whose"), form);

function showProfile() {
  form.profile.value = $("#whose bdi").textContent = profile() ?? "";
  form.outcome.value = "";
  $("#off").hidden = $("#erase").hidden = !profile();
}

function fail(error) {
  form.outcome.value = `${t("failed")}: ${error.message}`;
  show(true);
}
