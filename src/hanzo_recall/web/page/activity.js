// The timeline of what happened to memories, when, and by whom.

import { emptyState, heading, text } from "./controls.js";
import { h } from "./dom.js";
import { facet } from "./facets.js";
import { capital, day } from "./format.js";
import { pagedList, row } from "./paging.js";
import { overallCounts, scopeLabel } from "./scopes.js";
import { state } from "./state.js";

const FIELD_NAMES = { content: "text", expires_at: "expiry", created_at: "date", pinned: "pin" };
const keyOf = ({ id, at, kind }) => `${id} ${at} ${kind}`;

export function activityView() {
  const { scope } = state.place;
  const list = pagedList(
    { operation: "activity", given: { scope: scope ? [scope] : null }, field: "events", keyOf },
    timeline,
  );
  const scopes = Object.keys(overallCounts()?.scopes ?? {}).map((name) => [name, null]);
  return {
    page: [
      heading("Activity", "What agents and people did", scope && [" in ", scopeLabel(scope)], ", newest first."),
      list,
    ],
    facets: facet("Scopes", "scope", Object.fromEntries(scopes)),
  };
}

function timeline(events) {
  if (!events.length)
    return emptyState("activity", "Nothing has happened yet", "Each memory that is saved or changed shows here.");
  return [...Map.groupBy(events, (event) => day(event.at))].map(([date, those]) => [
    h("h2.day", { key: date }, date === day(Date.now()) ? "Today" : date),
    h(
      "ol.timeline",
      { key: date },
      those.map((event) => h("li", { key: keyOf(event), "data-kind": event.kind }, entry(event))),
    ),
  ]);
}

const entry = ({ id, at, kind, fields, author, scope, content }) =>
  row(
    "a.row",
    id,
    h("time", { datetime: at }, new Date(at).toLocaleTimeString("en-GB", { timeStyle: "short" })),
    h("i.dot"),
    h(
      "div",
      null,
      h(
        "div.meta",
        null,
        h("b", null, capital(kind)),
        fields && h("span", null, fields.map((name) => FIELD_NAMES[name] ?? name).join(", ")),
        author && h("span", null, "by ", h("bdi", null, author)),
        scopeLabel(scope),
      ),
      text(content),
    ),
  );
