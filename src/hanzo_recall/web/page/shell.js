// The whole page for the present state: the sign-in form, or the rail, the view and the panel.

import { download } from "./actions.js";
import { activityView } from "./activity.js";
import { backendsView } from "./backends.js";
import { briefingView } from "./briefing.js";
import { button, emptyState, icon, iconButton } from "./controls.js";
import { panel } from "./detail.js";
import { ask, dialog } from "./dialogs.js";
import { $, h } from "./dom.js";
import { isDirty } from "./drafts.js";
import { quoted } from "./format.js";
import { memoriesView } from "./memories.js";
import { linkTo } from "./place.js";
import { reviewView } from "./review.js";
import { overallCounts } from "./scopes.js";
import { onScroll } from "./scrolling.js";
import { signIn, signOut } from "./session.js";
import { state, update } from "./state.js";
import { threadView } from "./thread.js";

// Each view's title, and a function that gives its `page` and the rail's `facets`.
const VIEWS = {
  memories: ["Memories", () => (state.place.session ? threadView() : memoriesView("live"))],
  activity: ["Activity", activityView],
  review: ["Review", reviewView],
  briefing: ["Briefing", briefingView],
  forgotten: ["Forgotten", () => memoriesView(state.place.state || "forgotten")],
  backends: ["Backends", backendsView],
};
const CLEARED = { id: "", q: "", session: "", state: "" };

const logo = (size) => h("img", { src: "page/logo.svg", alt: "", width: size, height: size });
const unsavedDrafts = () => Object.entries(state.drafts).filter(([, draft]) => isDirty(draft));
const outageText = () => `${state.outage.message} The page goes on by itself once it is back.`;

export function shell() {
  if (state.signIn != null) return signInForm();
  if (!state.account) return state.outage && h("main", null, emptyState("warning", "Not available", outageText()));
  const name = Object.hasOwn(VIEWS, state.place.view) ? state.place.view : "memories";
  // Any view may open a scope picker, which lists these.
  overallCounts();
  const { page, facets } = VIEWS[name][1]();
  const toTop = button("up", "New above", () => $("#view").scrollTo(0, 0), { kind: "arrived" });
  document.title = `${VIEWS[name][0]} · Recall`;
  return [
    h("div", { id: "outage", role: "status" }, state.outage && h("p", null, icon("warning"), outageText())),
    h(
      "div",
      { id: "app", "data-filtering": state.filtering },
      rail(name, facets),
      h("main", { id: "view", onscroll: onScroll }, state.arrived && toTop, h("div.page", { key: name }, page)),
      panel(),
    ),
    dialog(),
    h("div", { id: "toast", role: "status" }, state.toast && toastLine(state.toast)),
  ];
}

const toastLine = ({ text, undo }) =>
  h(
    "div",
    null,
    h("span", null, text),
    undo && button("restore", "Undo", undo, { key: "u" }),
    iconButton("close", "Dismiss", () => update({ toast: null })),
  );

function rail(current, facets) {
  const { local, name } = state.account;
  const tab = ([view, [title]]) =>
    h("a", { ...linkTo({ view, ...CLEARED }), "aria-current": view === current && "page" }, icon(view), title);
  const draft = ([id, { values }]) =>
    id !== state.place.id && h("a", linkTo({ id }), icon("edit"), h("bdi", null, `Draft: ${quoted(values.content)}`));
  const home = { view: "", scope: "", tag: "", kind: "", since: "", until: "", ...CLEARED };
  return h(
    "header",
    { id: "rail" },
    h("a.brand", linkTo(home), logo(30), "Recall"),
    h("nav", { id: "views", "aria-label": "Views" }, Object.entries(VIEWS).map(tab)),
    h("div", { id: "drafts" }, unsavedDrafts().map(draft)),
    h("div", { id: "facets" }, facets),
    h(
      "footer",
      { id: "account" },
      h("bdi", null, local ? "This computer" : name),
      iconButton("export", "Export as JSON Lines", download),
      iconButton("theme", "Switch light and dark", switchTheme),
      !local && iconButton("leave", "Sign out", leave),
    ),
  );
}

function leave() {
  if (!unsavedDrafts().length) return signOut();
  const body = () => h("p", null, "Signing out clears what you have typed and not saved.");
  ask({ title: "Discard your drafts?", body, confirm: "Discard and sign out", danger: true, then: signOut });
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
}

function signInForm() {
  function onsubmit(event) {
    event.preventDefault();
    signIn(event.target.token.value);
    event.target.reset();
  }
  const mount = (field) => field.focus();
  const field = h("input", {
    name: "token",
    type: "password",
    autocomplete: "off",
    placeholder: "hr_…",
    required: "",
    mount,
  });
  return h(
    "main",
    null,
    h(
      "form",
      { id: "sign-in", onsubmit },
      logo(48),
      h("h1", null, "See what your agents ", h("mark", null, "remember"), "."),
      h("label", null, "Token", field),
      h("p.problem", { role: "alert" }, state.signIn),
      h("button.primary", null, "Sign in"),
      h(
        "p.hint",
        null,
        ["Whoever runs this server makes one with ", h("code", null, "hanzo-recall token create NAME"), ". "],
        ["For your own memories, open the link that ", h("code", null, "hanzo-recall ui"), " prints."],
      ),
    ),
  );
}
