// A list that loads a page at a time, and its rows.

import { call } from "./api.js";
import { button, notices, results } from "./controls.js";
import { h } from "./dom.js";
import { linkTo, savePlace } from "./place.js";
import { load, refresh, state, update } from "./state.js";

const PAGE = 30;
const LARGEST_PAGE = 1_000;
const MOST_ARRIVALS = 3_000;

/** The rows under `field` in the operation's replies, as many as the place says. `draw(rows, reply)` shows them. */
export function pagedList({ operation, given, field, keyOf = (row) => row.id, delay }, draw) {
  const { place } = state;

  async function fetch(_, __, previous) {
    const list = { rows: [] };
    const fill = async (count) => {
      do {
        const limit = Math.min(count - list.rows.length, LARGEST_PAGE);
        const reply = await call(operation, { ...given, limit, cursor: list.cursor });
        Object.assign(list, reply, { rows: [...list.rows, ...reply[field]], cursor: reply.cursor });
      } while (list.cursor && list.rows.length < count);
    };
    await fill(Number(place.count) || PAGE);
    // Rows that arrive at the top must not push out those that are being read at the bottom.
    if (previous && state.place.scroll) {
      const shown = new Set(previous.rows.map(keyOf));
      const arrivals = () => list.rows.findIndex((row) => shown.has(keyOf(row)));
      while (list.cursor && arrivals() < 0 && list.rows.length < MOST_ARRIVALS) await fill(4 * list.rows.length);
      const wanted = arrivals() + shown.size;
      if (list.cursor && arrivals() > 0 && list.rows.length < wanted) await fill(wanted);
      if (state.place === place) savePlace({ count: Math.max(place.count || 0, list.rows.length) });
    }
    // What has left the list must not stay selected unseen. Only a list that is shown whole can tell.
    if (previous && !list.cursor && state.place === place && state.selected.size)
      update({ selected: state.selected.intersection(new Set(list.rows.map(keyOf))) });
    return list;
  }

  return results(load(operation, operation, given, { fetch, delay }), (list) => {
    function showMore() {
      savePlace({ count: list.rows.length + PAGE });
      refresh();
    }
    const more = list.cursor && button(null, "Show more", showMore, { kind: "more" });
    return [notices(list), draw(list.rows, list), more];
  });
}

/** A link that opens a memory. */
export const row = (name, id, ...children) =>
  h(name, { ...linkTo({ id }), "data-id": id, "aria-current": state.place.id === id && "true" }, children);
