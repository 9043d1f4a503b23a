// Browsing by scope, kind, tag and time, with the counts of what each choice would show.

import { h } from "./dom.js";
import { counted, day, dayStart, localTime, number } from "./format.js";
import { go, linkTo } from "./place.js";
import { scopeLabel } from "./scopes.js";
import { state, update } from "./state.js";

const DAY = 86_400_000;
const BARS = 60;

export const KINDS = { note: "Notes", document: "Documents", conversation: "Conversations" };

const LABELS = { scope: scopeLabel, kind: (kind) => h("bdi", null, KINDS[kind]), tag: (tag) => h("bdi", null, tag) };

/** `key` is "scope", "kind" or "tag". A count that is null is not shown. */
export function facet(title, key, counts) {
  const chosen = state.place[key];
  const entries = Object.entries({ ...(chosen && { [chosen]: 0 }), ...counts }).sort((a, b) => b[1] - a[1]);
  const choices = entries
    .filter(([name], at) => at < state.facetSizes[key] || name === chosen)
    .map(([name, count]) =>
      h(
        "a",
        { key: name, ...linkTo({ [key]: name === chosen ? "" : name }), "aria-current": name === chosen && "true" },
        LABELS[key](name),
        count != null && h("span.count", null, number(count)),
      ),
    );
  const showMore = () => update({ facetSizes: { ...state.facetSizes, [key]: 4 * state.facetSizes[key] } });
  const rest = entries.length - choices.length;
  const more = rest > 0 && h("button", { onclick: showMore }, `${number(rest)} more`);
  return entries.length && h(`section.${key}s`, null, h("h2", null, title), h("div", null, choices, more));
}

/** The times between the histogram's bars: midnights in the browser's time zone, from the first memory to today. */
export function barEdges(firstDay) {
  const today = localTime(Date.now()).slice(0, 10);
  const days = (Date.parse(today) - Math.max(Date.parse(firstDay ?? today), 0)) / DAY + 2;
  const width = Math.max(Math.ceil(days / BARS), 1);
  return Array.from({ length: BARS + 1 }, (_, at) => dayStart(today, 1 - (BARS - at) * width));
}

/** Clicking a bar filters by its days, as the date fields do. */
export function histogram(counts, edges) {
  const { since = "", until = "" } = state.place;
  const most = Math.max(...counts, 1);
  return counts.map((count, at) => {
    const [first, last] = [edges[at], edges[at + 1] - 1];
    const [from, to] = [first, last].map((time) => localTime(time).slice(0, 10));
    const inside = (since || until) && to >= since && (!until || from <= until);
    const title = `${day(first)}${from === to ? "" : ` to ${day(last)}`}: ${counted(count)}`;
    const bar = h("i", { style: `height: ${(100 * count) / most}%` });
    if (!count) return h("span", null, bar);
    const onclick = () => go({ since: from, until: to });
    return h(inside ? "span.filled.chosen" : "span.filled", { title, onclick }, bar);
  });
}
