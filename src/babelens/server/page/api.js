// Calls to the server. Addresses are relative, so that a proxy may serve the page under any prefix.

import { $ } from "./dom.js";

export const thumbnail = (id, side = devicePixelRatio > 1.5 && innerWidth > 760 ? 720 : 400) =>
  `api/thumbnail?${new URLSearchParams({ id, side })}`;

export async function call(path, params = {}, options = {}) {
  const url = `api/${path}?${new URLSearchParams(params)}`;
  for (let tries = 1; ; tries++) {
    const response = await fetch(url, options);
    if (response.ok) return response.status === 204 ? null : response.json();
    if (response.status === 401 && tries < 3) await (asking ??= askForToken());
    else if (response.status === 503 && tries < 3) await new Promise((done) => setTimeout(done, 1000));
    else throw new Error((await response.json().catch(() => ({}))).error ?? `HTTP ${response.status}`);
  }
}

/** A link may carry the token after `#token=`, a part of the address that is never sent. */
export async function signInFromLink() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  await signIn(token);
}

const signIn = (token) =>
  fetch("api/session", { method: "POST", headers: { Authorization: `Bearer ${token}` } }).then(
    (response) => response.ok,
    () => false,
  );

let asking;

function askForToken() {
  const dialog = $("#signin");
  const form = dialog.querySelector("form");
  dialog.showModal();
  return new Promise((done) => {
    dialog.onclose = () => asking && dialog.showModal();
    form.onsubmit = async (event) => {
      event.preventDefault();
      const accepted = await signIn(form.token.value.trim());
      form.reset();
      if (!accepted) return form.reportValidity();
      asking = null;
      dialog.close();
      done();
    };
  });
}
