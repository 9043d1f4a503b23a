// Keeping the reader's place, and the keyboard's, while the page is drawn again.

import { $ } from "./dom.js";
import { savePlace } from "./place.js";
import { state, update } from "./state.js";

export const rows = () => [...document.querySelectorAll("#view .row")];

export function onScroll({ target }) {
  if (state.scrollTo == null) savePlace({ scroll: Math.round(target.scrollTop) });
  if (state.arrived && !target.scrollTop) update({ arrived: false });
}

/** Runs `draw`, and then puts the rows that were in view back where they were on the screen. */
export function keepingPlace(draw) {
  const [before, focused] = [rows(), document.activeElement];
  // Only at the very top, with no row pointed at, focused or open, do new rows push the others down.
  const reading = $("#view")?.scrollTop || $(".results:is(:hover, :focus-within), .row[aria-current]");
  const anchors = reading && state.scrollTo == null ? inView(before) : [];
  const panel = $("#detail");
  const active = focused.closest("li")?.querySelector(".row") ?? (panel?.contains(focused) && $(".row[aria-current]"));
  draw();
  const [view, after] = [$("#view"), rows()];
  if (!view) return;
  const [anchor, top] = anchors.find(([row]) => row.isConnected) ?? [];
  const shift = anchor ? anchor.getBoundingClientRect().top - top : 0;
  if (Math.abs(shift) >= 1) view.scrollTop += shift;
  if (shift > 0 && view.scrollTop && !before.includes(after[0])) update({ arrived: true });
  if (state.scrollTo != null && !$(".results[aria-busy]")) {
    view.scrollTop = state.scrollTo;
    state.scrollTo = null;
  }
  if (document.activeElement !== document.body) return;
  // What had the focus was moved or removed. A row that is gone hands it to the one in its place.
  const successor = active && (active.isConnected ? active : (after[before.indexOf(active)] ?? after.at(-1)));
  (focused.isConnected ? focused : successor || $("#detail"))?.focus({ preventScroll: true });
}

/** The rows on the screen with their offsets, first the one that is pointed at, focused or open. */
function inView(all) {
  const shown = [];
  for (const row of all) {
    const { top, bottom } = row.getBoundingClientRect();
    if (top > innerHeight) break;
    if (bottom > 0) shown[row.matches(":hover, :focus, [aria-current]") ? "unshift" : "push"]([row, top]);
  }
  return shown;
}
