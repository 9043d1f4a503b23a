// The list of memories, live or forgotten, with the search box and the filters.

import { restore } from "./actions.js";
import { mayWrite } from "./api.js";
import { $, button, emptyState, fill, h, icon, iconButton, listOf } from "./dom.js";
import { histogram, total } from "./facets.js";
import { counted, scopeLabel, scopeName, tagLabel, when } from "./format.js";
import { pagedList, row } from "./paging.js";
import { go, place } from "./place.js";
import { reasons } from "./reasons.js";

const PAUSE_MS = 90;
const NO_FILTERS = { scope: "", tag: "", since: "", until: "" };

export function memoriesView(forgotten) {
  let timer;
  const onTyping = () => {
    clearTimeout(timer);
    timer = setTimeout(() => go({ q: search.value }, { replace: true }), PAUSE_MS);
  };
  const label = forgotten ? "Search forgotten memories" : "Search memories";
  const search = h("input", {
    id: "search",
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    autocomplete: "off",
    maxlength: 10_000,
    oninput: onTyping,
  });
  const dates = ["since", "until"].map((name) =>
    h("input", {
      type: "date",
      name,
      max: "9999-12-31",
      onchange: ({ target }) => go({ [name]: target.value }, { replace: true }),
    }),
  );
  const [summary, bars, results] = [h("div.summary"), h("div.bars", { "aria-hidden": true }), h("div.results")];
  const add = button("add", h("span", null, "New"), () => go({ id: "new" }), "primary");
  Object.assign(add, { ariaKeyShortcuts: "n", ariaLabel: "New memory" });
  const element = h(
    "div.page",
    null,
    h("h1.unseen", null, forgotten ? "Forgotten" : "Memories"),
    h(
      "div.toolbar",
      null,
      h("label.search", null, icon("search"), search, h("kbd", null, "/")),
      iconButton("filter", "Filters", () => $("#app").classList.toggle("filtering")),
      !forgotten && add,
    ),
    !forgotten && bars,
    h(
      "div.filters",
      null,
      summary,
      h("div.dates", null, h("label", null, "From", dates[0]), h("label", null, "to", dates[1])),
    ),
    results,
  );
  const load = pagedList(results, "search", (replies) => list(replies, forgotten));

  function update(here, stale) {
    const { q = "", scope, tag, since, until } = here;
    if (document.activeElement !== search) search.value = q;
    for (const field of dates) if (document.activeElement !== field) field.value = here[field.name] ?? "";
    const chips = [
      scope && chip(scopeName(scope), { scope: "" }),
      tag && chip(`#${tag}`, { tag: "" }),
      (since || until) && chip("Dates", { since: "", until: "" }),
    ].filter(Boolean);
    fill(summary, chips.length ? chips : forgotten ? "Restorable for 30 days" : counted(total()));
    fill(bars, histogram(here));
    load({ query: q, scope: scope && [scope], tags: tag && [tag], since, until, forgotten }, stale);
  }

  return { element, update };
}

const chip = (text, cleared) =>
  h(
    "button.chip",
    { onclick: () => go(cleared), "aria-label": `Remove the filter ${text}` },
    h("bdi", null, text),
    icon("close"),
  );

function list(replies, forgotten) {
  const memories = replies.flatMap((reply) => reply.memories);
  if (!memories.length) return noResults(forgotten);
  const { completed } = replies[0];
  const best = Math.max(...memories.map((memory) => memory.score ?? 0));
  return [
    completed && h("p.completion", null, "With results for ", h("bdi", null, completed)),
    listOf("ol.cards", memories, (memory) => h("li", null, card(memory, best))),
  ];
}

function card(memory, best) {
  const snippet = memory.parts.map((part, at) => (at % 2 ? h("mark", null, part) : part));
  const content = [
    h("p.content", { dir: "auto" }, snippet),
    h(
      "div.meta",
      null,
      memory.pinned && h("span.pinned", null, icon("pin"), "Pinned"),
      scopeLabel(memory.scope),
      (memory.tags ?? []).slice(0, 5).map(tagLabel),
      h(
        "span.end",
        null,
        memory.author && [h("bdi", null, memory.author), " · "],
        memory.forgotten_at && "forgotten ",
        when(memory.forgotten_at ?? memory.created_at),
      ),
    ),
    memory.explain && reasons(memory, best),
  ];
  if (!memory.forgotten_at) return row(memory.id, content);
  const back = mayWrite(memory.scope) && button("restore", "Restore", () => restore(memory));
  return h("div.row.gone", { tabindex: -1 }, h("div", null, content), back);
}

function noResults(forgotten) {
  const here = place();
  const filtered = Object.keys(NO_FILTERS).some((name) => here[name]);
  if (here.q || filtered) {
    const advice = here.q ? "Try other words, or fewer." : "No memory passes these filters.";
    const clear = filtered && button(null, "Clear the filters", () => go(NO_FILTERS));
    return emptyState("search", "Nothing matches", advice, clear);
  }
  if (forgotten)
    return emptyState("forgotten", "Nothing is forgotten", "What you or an agent forgets waits here for 30 days.");
  return emptyState(
    "memories",
    "No memories yet",
    "What your agents remember will appear here. Ask one to remember something, or write the first yourself.",
    button("add", "Write a memory", () => go({ id: "new" })),
  );
}
