// A list that loads a page at a time.

import { call, latestOnly } from "./api.js";
import { button, errorState, fill, fillKeepingFocus, h, notices, toast } from "./dom.js";
import { go, link, place } from "./place.js";

/** `draw(replies)` gives the content for the pages so far. Returns `update`, which reloads if stale or changed. */
export function pagedList(element, operation, draw) {
  const load = latestOnly();
  let asked;
  let pages = 1;

  async function fetchPages(given, count, replies = []) {
    do replies = [...replies, await call(operation, { ...given, cursor: replies.at(-1)?.cursor })];
    while (replies.length < count && replies.at(-1).cursor);
    return replies;
  }

  function show(given, replies) {
    const loadMore = () =>
      load(
        fetchPages(given, 0, replies),
        (all) => show(given, all),
        (error) => toast(error.message),
      );
    pages = replies.length;
    const more = replies.at(-1).cursor && button(null, "Show more", loadMore, "more");
    fillKeepingFocus(element, ".row, .more", notices(replies[0]), draw(replies), more);
    element.ariaBusy = null;
  }

  function showFailure(error) {
    const retry = () => dispatchEvent(new Event("changed"));
    fill(element, errorState(error, retry)).ariaBusy = null;
  }

  return function update(given, stale) {
    const same = asked === JSON.stringify(given);
    if (same && !stale) return;
    asked = JSON.stringify(given);
    element.ariaBusy = "true";
    load(fetchPages(given, same ? pages : 1), (replies) => show(given, replies), showFailure);
  };
}

/** A row that opens a memory. */
export function row(id, ...children) {
  const open = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    go({ id });
  };
  return h("a.row", { href: link({ id }), "data-id": id, "aria-current": place().id === id, onclick: open }, children);
}
