// The list of memories in one state, with the search box and the filters.

import { button, command, emptyState, icon, iconButton } from "./controls.js";
import { cards } from "./cards.js";
import { h } from "./dom.js";
import { barEdges, facet, histogram, KINDS } from "./facets.js";
import { counted, dayStart, number } from "./format.js";
import { pagedList } from "./paging.js";
import { go, linkTo } from "./place.js";
import { overallCounts, scopeName } from "./scopes.js";
import { selectionBar } from "./selection.js";
import { load, state, update } from "./state.js";

const LIST_PAUSE_MS = 90;
const COUNTS_PAUSE_MS = 250;
const NO_FILTERS = { scope: "", tag: "", kind: "", since: "", until: "" };
// Each way in which a memory ends, with its title and what it means.
const ENDED = {
  forgotten: ["Forgotten", "What you or an agent forgets waits here for 30 days."],
  superseded: ["Superseded", "A memory that a newer one has replaced is kept here."],
  expired: ["Expired", "A memory that is past its expiry is kept here."],
};

// A year that is half typed, such as 0202, is no date yet.
const isDate = (text) => /^[1-9]\d{3}-\d\d-\d\d$/.test(text) && !Number.isNaN(+dayStart(text));

/** The arguments of `search`, `facets` and `matching`. Dates are the browser's own days. */
function criteria(which) {
  const { q = "", scope, tag, kind, since, until } = state.place;
  let [from, to] = [since, until].map((date) => (isDate(date) && date < "9999" ? date : null));
  if (from && to && from > to) [from, to] = [to, from];
  return {
    query: q,
    state: which,
    scope: scope ? [scope] : null,
    tags: tag ? [tag] : null,
    kind: kind || null,
    since: from && dayStart(from).toISOString(),
    until: to && new Date(dayStart(to, 1) - 1).toISOString().replace("Z", "999Z"),
  };
}

export function memoriesView(which) {
  const live = which === "live";
  const [given, all] = [criteria(which), overallCounts()];
  const edges = live && all?.total ? barEdges(all.first_day) : [];
  const counting = all && load("counts", "facets", { ...given, edges }, { delay: COUNTS_PAUSE_MS });
  const counts = counting?.data;
  const list = pagedList({ operation: "search", given, field: "memories", delay: LIST_PAUSE_MS }, (memories) =>
    memories.length ? cards(memories, which) : noResults(which),
  );
  const bars = edges.length && histogram(counts?.periods ?? [], edges);
  const page = [
    h("h1.unseen", null, live ? "Memories" : "Forgotten"),
    toolbar(live ? "Search memories" : `Search ${which} memories`, live),
    live ? all?.total !== 0 && h("div.bars", { "aria-hidden": "true" }, bars) : tabs(which),
    h(
      "div.filters",
      null,
      h("div.summary", null, h("span.total", { "data-stale": !counting?.current }, counts && total(counts)), chips()),
      h("div.dates", null, dateField("From", "since"), dateField("to", "until")),
    ),
    list,
    selectionBar(given, counts),
  ];
  const kinds = state.place.kind || Object.keys(counts?.kinds ?? {}).some((kind) => kind !== "note");
  const facets = counts && [
    facet("Scopes", "scope", counts.scopes),
    kinds && facet("Kinds", "kind", counts.kinds),
    facet("Tags", "tag", counts.tags),
  ];
  return { page, facets };
}

const total = ({ total, more }) => (more ? `Over ${number(total)} memories` : counted(total));

function toolbar(label, live) {
  const search = h("input", {
    id: "search",
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    autocomplete: "off",
    maxlength: 10_000,
    value: state.place.q,
    // A search is one step for Back, however many keys it took.
    oninput: ({ target }) => go({ q: target.value }, { replace: Boolean(state.place.q) }),
  });
  const add = { onclick: () => go({ id: "new" }), "aria-keyshortcuts": "n", "aria-label": "New memory" };
  return h(
    "div.toolbar",
    null,
    h("label.search", null, icon("search"), search, h("kbd", null, "/")),
    iconButton("filter", "Filters", () => update({ filtering: !state.filtering })),
    live && h("button.primary", add, icon("add"), h("span", null, "New")),
  );
}

const tabs = (which) =>
  h(
    "nav.tabs",
    { "aria-label": "How they ended" },
    Object.entries(ENDED).map(([name, [title]]) =>
      name === which ? h("b", { "aria-current": "true" }, title) : h("a", linkTo({ state: name }), title),
    ),
  );

function dateField(label, name) {
  const onchange = ({ target: { value } }) => (!value || isDate(value)) && go({ [name]: value }, { replace: true });
  return h(
    "label",
    null,
    label,
    h("input", { type: "date", name, max: "9999-12-31", value: state.place[name], onchange }),
  );
}

function chips() {
  const { scope, tag, kind, since, until } = state.place;
  const chip = (text, cleared) =>
    h(
      "button.chip",
      { key: text, onclick: () => go(cleared), "aria-label": `Remove the filter ${text}` },
      h("bdi", null, text),
      icon("close"),
    );
  return [
    scope && chip(scopeName(scope), { scope: "" }),
    kind && chip(KINDS[kind], { kind: "" }),
    tag && chip(`#${tag}`, { tag: "" }),
    (since || until) && chip("Dates", { since: "", until: "" }),
  ];
}

function noResults(which) {
  const filtered = Object.keys(NO_FILTERS).some((name) => state.place[name]);
  if (state.place.q || filtered) {
    const typed = state.place.q?.trim() ?? "";
    const rewording = typed.length === 1 ? "Type a second letter to match longer words." : "Try other words, or fewer.";
    const advice = typed ? rewording : "No memory passes these filters.";
    return emptyState(
      "search",
      "Nothing matches",
      advice,
      filtered && button(null, "Clear the filters", () => go(NO_FILTERS)),
    );
  }
  if (which !== "live") return emptyState("forgotten", `Nothing is ${which}`, ENDED[which][1]);
  const address = new URL("mcp", location.href);
  const shared = `claude mcp add --transport http recall ${address} --header "Authorization: Bearer $TOKEN"`;
  return emptyState(
    "memories",
    "No memories yet",
    [
      "Connect an agent, and what it learns appears here.",
      command(state.account.local ? "hanzo-recall connect claude-code --hooks" : shared),
    ],
    [
      `Bring in notes, documents and past chats${state.account.local ? "" : ", where the server runs"}.`,
      command("hanzo-recall import PATH"),
    ],
    button("add", "Write a memory", () => go({ id: "new" })),
  );
}
