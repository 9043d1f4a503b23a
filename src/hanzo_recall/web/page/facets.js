// Browsing by scope, tag and time, with counts from `overview`.

import { call } from "./api.js";
import { $, fill, h } from "./dom.js";
import { counted, day, number, scopeLabel } from "./format.js";
import { go, link, place } from "./place.js";

const DAY = 86_400_000;
const BARS = 60;
const SHOWN = { scope: 12, tag: 16 };

export const overview = { scopes: {}, tags: {}, days: {} };
export const total = () => Object.values(overview.scopes).reduce((sum, count) => sum + count, 0);

export async function loadOverview() {
  // A failure is ignored here, since the view's own request will report it.
  Object.assign(overview, await call("overview").catch(() => ({})));
}

export function showFacets(view) {
  const focused = document.activeElement.closest("#facets a")?.dataset.choice;
  const scope = (name, count) => [scopeLabel(name), h("span.count", null, number(count))];
  const tag = (name, count) => [h("bdi", null, name), h("span.count", null, number(count))];
  fill(
    $("#facets"),
    (view === "memories" || view === "activity") && facet("Scopes", "scope", overview.scopes, scope),
    view === "memories" && facet("Tags", "tag", overview.tags, tag),
  );
  [...document.querySelectorAll("#facets a")].find((each) => each.dataset.choice === focused)?.focus();
}

function facet(title, key, counts, label) {
  const chosen = place()[key];
  const entries = Object.entries(counts).sort((a, b) => b[1] - a[1]);
  const choices = entries
    .filter(([name], at) => at < SHOWN[key] || name === chosen)
    .map(([name, count]) => {
      const href = link({ [key]: name === chosen ? "" : name, id: "" });
      return h("a", { href, "aria-current": name === chosen, "data-choice": `${key} ${name}` }, label(name, count));
    });
  const showMore = () => {
    SHOWN[key] *= 4;
    go({}, { replace: true });
  };
  const rest = entries.length - choices.length;
  const more = rest > 0 && h("button", { onclick: showMore }, `${number(rest)} more`);
  return entries.length && h(`section.${key}s`, null, h("h2", null, title), h("div", null, choices, more));
}

/** A histogram of memories by UTC day. Clicking a bar filters by its days, as the date fields do. */
export function histogram({ since = "", until = "" }) {
  const days = Object.entries(overview.days).map(([date, count]) => [Date.parse(date) / DAY, count]);
  if (!days.length) return [];
  const last = Math.max(Math.floor(Date.now() / DAY), days.at(-1)[0]);
  const width = Math.ceil((last - days[0][0] + 1) / BARS);
  const counts = Array(BARS).fill(0);
  for (const [date, count] of days) counts[BARS - 1 - Math.floor((last - date) / width)] += count;
  const dateOf = (index) => new Date(index * DAY).toISOString().slice(0, 10);
  const most = Math.max(...counts);
  return counts.map((count, at) => {
    const end = last - (BARS - 1 - at) * width;
    const [from, to] = [dateOf(Math.max(end - width + 1, days[0][0])), dateOf(end)];
    const inside = (since || until) && to >= since && (!until || from <= until);
    const title = `${day(from, "UTC")}${from === to ? "" : ` to ${day(to, "UTC")}`}: ${counted(count)}`;
    const bar = h("i", { style: { height: `${(100 * count) / most}%` } });
    if (!count) return h("span", null, bar);
    return h(
      inside ? "span.filled.chosen" : "span.filled",
      { title, onclick: () => go({ since: from, until: to }) },
      bar,
    );
  });
}
