// The timeline of what was saved, edited, superseded and forgotten.

import { emptyState, fill, h, heading, listOf } from "./dom.js";
import { capital, day, scopeLabel } from "./format.js";
import { pagedList, row } from "./paging.js";

export function activityView() {
  const results = h("div.results");
  const load = pagedList(results, "activity", timeline);
  const about = h("p");
  function update({ scope }, stale) {
    fill(about, "What agents and people did", scope && [" in ", scopeLabel(scope)], ", newest first.");
    load({ scope: scope && [scope] }, stale);
  }
  return { element: h("div.page", null, heading("Activity", about), results), update };
}

function timeline(replies) {
  const days = Map.groupBy(
    replies.flatMap((reply) => reply.events),
    (event) => day(event.at),
  );
  if (!days.size)
    return emptyState("activity", "Nothing has happened yet", "Each memory that is saved or changed shows here.");
  return [...days].map(([date, events]) => [
    h("h2.day", null, date === day(Date.now()) ? "Today" : date),
    listOf("ol.timeline", events, (event) => h("li", { "data-kind": event.kind }, entry(event))),
  ]);
}

const entry = ({ id, at, kind, fields, author, scope, content }) =>
  row(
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
        fields && h("span", null, fields.join(", ")),
        author && h("span", null, "by ", h("bdi", null, author)),
        scopeLabel(scope),
      ),
      h("p.content", { dir: "auto" }, content),
    ),
  );
