// A preview of what an agent is told when its session starts.

import { emptyState, heading, icon, notices, results, text } from "./controls.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { row } from "./paging.js";
import { go } from "./place.js";
import { overallCounts, scopeName } from "./scopes.js";
import { load, state } from "./state.js";

export function briefingView() {
  const { local, private: own } = state.account;
  const stored = Object.keys(overallCounts()?.scopes ?? {});
  const scope = state.place.scope || (local ? own : "");
  const choices = [...new Set([...(local ? [own] : [""]), scope, ...stored])];
  const picker = h(
    "select",
    { value: scope, onchange: ({ target }) => go({ scope: target.value }) },
    choices.map((each) =>
      h("option", { key: each, value: each }, each ? scopeName(each) : "All that your token reads"),
    ),
  );
  return {
    page: [
      heading("Briefing", "What an agent is told when its session starts. Pin a memory to keep it here."),
      h("label.project", null, "For an agent in", picker),
      results(load("briefing", "briefing", { scope: scope || null }), preview),
    ],
  };
}

function preview(reply) {
  if (!reply.text) return emptyState("briefing", "Nothing to tell yet", "Its agent starts with no briefing.");
  const entries = reply.text.split("\n").flatMap((line) => (line.startsWith("{") ? JSON.parse(line) : []));
  const bytes = new TextEncoder().encode(reply.text).length;
  return [
    notices(reply),
    entries.length && h("ol.cards", null, entries.map(entry)),
    h("details.exact", null, h("summary", null, `The exact text, ${number(bytes)} bytes`), h("pre", null, reply.text)),
  ];
}

const entry = ({ id, content, date, pinned, last_session, later = [] }) =>
  h(
    "li",
    { key: id },
    row(
      "a.row",
      id,
      text(content),
      h(
        "div.meta",
        null,
        pinned && h("span.pinned", null, icon("pin"), "Pinned"),
        last_session && h("span.pinned", null, icon("thread"), "Last session"),
        date,
      ),
      later.map((newer) => newer.content && text([h("b", null, "Newer: "), newer.content], "p.later")),
    ),
  );
