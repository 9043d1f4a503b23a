// The keys that work everywhere. A row handles those that act on its own memory.

import { $ } from "./dom.js";
import { go } from "./place.js";
import { rows } from "./scrolling.js";
import { state, update } from "./state.js";

const isTyping = ({ target }) => target.matches("input:not([type=checkbox]), textarea, select");

/** A key that is pressed by itself, outside any field. */
export const isShortcut = (event) => !(event.ctrlKey || event.metaKey || event.altKey || isTyping(event));

export function onKey(event) {
  if (event.defaultPrevented || event.isComposing || !state.account || state.dialog) return;
  const { key, target } = event;
  const from = target.closest("#view li")?.querySelector(".row");
  const down = (isShortcut(event) && key === "j") || (key === "ArrowDown" && (from || target.id === "search"));
  const up = (isShortcut(event) && key === "k") || (key === "ArrowUp" && from);
  // With the focus on a row, no key acts on the memory that is open beside it.
  const control =
    isShortcut(event) && $(`${from ? ":is(#view, #toast) " : ""}[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if ((down || up) && !control) {
    const all = rows();
    const at = all.indexOf(from ?? (!isTyping(event) && $(".row[aria-current]")));
    (all[at + (down ? 1 : -1)] ?? (up ? $("#search") : null))?.focus();
  } else if (control) {
    if (control.id === "search") (control.focus(), control.select());
    else if (!event.repeat) control.click();
  } else if (key === "Escape" && state.place.id) {
    go({ id: "" });
  } else if (key === "Escape" && state.selected.size) {
    update({ selected: new Set() });
  } else {
    return;
  }
  event.preventDefault();
}

/** The second click of a double click would land on whatever the first one put in its place. */
export function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button:not(.more), a")) return;
  event.preventDefault();
  event.stopPropagation();
}
