// Signing in, showing the view that the URL names, and the keyboard.

import { reporting } from "./actions.js";
import { activityView } from "./activity.js";
import { account, post, request } from "./api.js";
import { backendsView } from "./backends.js";
import { showDetail } from "./detail.js";
import { $, fill, h, icon, iconButton } from "./dom.js";
import { loadOverview, showFacets } from "./facets.js";
import { memoriesView } from "./memories.js";
import { go, link, place } from "./place.js";

// Each view's title, and a function that builds it as `{ element, update(place, stale) }`.
const VIEWS = {
  memories: ["Memories", () => memoriesView(false)],
  activity: ["Activity", activityView],
  forgotten: ["Forgotten", () => memoriesView(true)],
  backends: ["Backends", backendsView],
};
const form = $("#sign-in");
let current = {};

function render(stale = false) {
  if ($("#app").hidden) return;
  const here = place();
  const name = Object.hasOwn(VIEWS, here.view) ? here.view : "memories";
  if (name !== current.name) {
    current = { name, ...VIEWS[name][1]() };
    fill($("#view"), current.element).scrollTo(0, 0);
    document.title = `${VIEWS[name][0]} · Recall`;
  }
  for (const tab of $("#views").children) {
    tab.href = link({ view: tab.dataset.view, id: "", q: "" });
    tab.ariaCurrent = tab.dataset.view === name ? "page" : null;
  }
  showFacets(name);
  current.update(here, stale);
  showDetail(here.id, stale);
  for (const row of document.querySelectorAll("a.row")) row.ariaCurrent = row.dataset.id === here.id ? "true" : null;
}

async function refresh() {
  await loadOverview();
  render(true);
}

async function signIn() {
  const { token, ticket } = place();
  if (token || ticket) history.replaceState(null, "", link({ token: "", ticket: "" }));
  try {
    if (token || ticket) sessionStorage.token = token ?? (await post("sign-in", { ticket })).token;
    if (!sessionStorage.token) return showSignIn("");
    Object.assign(account, await (await request("api/whoami")).json());
  } catch (error) {
    return showSignIn(error.status === 401 && !ticket ? "That token is wrong, or was revoked." : error.message);
  }
  fill(
    $("#account"),
    h("bdi", null, account.local ? "This computer" : account.name),
    iconButton("export", "Export as JSON Lines", download),
    iconButton("theme", "Switch light and dark", switchTheme),
    !account.local && iconButton("leave", "Sign out", signOut),
  );
  form.hidden = true;
  $("#app").hidden = false;
  await refresh();
}

function showSignIn(problem) {
  $("#app").hidden = true;
  form.hidden = false;
  fill(form.querySelector(".problem"), problem);
  form.token.focus();
}

/** Reloads, so that nothing that this token saw stays in the page. */
function signOut() {
  sessionStorage.clear();
  location.replace(location.pathname);
}

const download = reporting(async () => {
  const href = URL.createObjectURL(await (await request("api/export")).blob());
  h("a", { href, download: "memories.jsonl" }).click();
  URL.revokeObjectURL(href);
});

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("#app").hidden) return;
  const search = $("#search");
  const typing = event.target.matches("input, textarea");
  const down = (!typing && event.key === "j") || (event.key === "ArrowDown" && event.target.matches("#search, .row"));
  const up = (!typing && event.key === "k") || (event.key === "ArrowUp" && event.target.matches(".row"));
  const shortcut = !typing && $(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (down || up) {
    const rows = [...document.querySelectorAll("#view .row")];
    const from = event.target.closest(".row") ?? (!typing && $(".row[aria-current]"));
    (rows[rows.indexOf(from) + (down ? 1 : -1)] ?? (up ? search : null))?.focus();
  } else if (shortcut) {
    shortcut === search ? search.select() : shortcut.click();
  } else if (event.key === "Escape" && place().id && !$("#detail form")) {
    go({ id: "" });
  } else {
    return;
  }
  event.preventDefault();
}

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
fill(
  $("#views"),
  Object.entries(VIEWS).map(([name, [title]]) => h("a", { "data-view": name }, icon(name), title)),
);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = encodeURIComponent(form.token.value.trim());
  form.reset();
  signIn();
});
// When the token is refused, a reload clears the page and then shows the sign-in form.
addEventListener("signedout", () => ($("#app").hidden ? sessionStorage.clear() : location.reload()));
addEventListener("hashchange", () => (place().token ? location.reload() : render()));
addEventListener("changed", refresh);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", () => document.hidden || $("#app").hidden || refresh());
signIn();
