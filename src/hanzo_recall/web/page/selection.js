// Selecting many memories, and the bar that acts on them.

import { erase, forget, move, restore, retag } from "./actions.js";
import { call } from "./api.js";
import { button, iconButton } from "./controls.js";
import { h } from "./dom.js";
import { counted, number } from "./format.js";
import { once, state, toast, update } from "./state.js";

/** With `listed`, the ids in the list, it selects all from the last one chosen to this one. */
export function toggle(id, listed) {
  const ends = listed ? [id, [...state.selected].at(-1)].map((each) => listed.indexOf(each)) : [-1];
  if (ends.includes(-1)) return update({ selected: state.selected.symmetricDifference(new Set([id])) });
  update({ selected: state.selected.union(new Set(listed.slice(Math.min(...ends), Math.max(...ends) + 1))) });
}

/** The ids are fetched now, so that a memory saved afterwards is not changed unseen. */
const selectAll = (given) =>
  once("select all", async () => {
    const before = state.selected;
    const { ids, more } = await call("matching", given);
    if (state.selected === before) update({ selected: new Set(ids) });
    if (more) toast(`Selected the first ${counted(ids.length)}, which is the most at one time.`);
  });

/** Someone may have restored a memory since it was selected, and an erasure has no undo. */
async function stillForgotten(ids) {
  const { ids: forgotten } = await call("matching", { state: "forgotten" });
  return [...new Set(ids).intersection(new Set(forgotten))];
}

export function selectionBar(given, counts) {
  if (!state.selected.size) return null;
  const target = () => ({ ids: [...state.selected] });
  const rest = counts && (counts.more || counts.total > state.selected.size);
  const actions = [
    given.state === "live"
      ? [button("tag", "Tag", () => retag(target())), button("share", "Move", () => move(target()))]
      : button("restore", "Restore", () => restore(target())),
    given.state === "forgotten"
      ? button("forgotten", "Erase", () => erase(target(), stillForgotten), { kind: "danger" })
      : button("forgotten", "Forget", () => forget(target()), { kind: "danger" }),
  ];
  return h(
    "section.selection",
    { "aria-label": "Selection" },
    h("b", { "aria-live": "polite" }, `${number(state.selected.size)} selected`),
    rest &&
      button(null, `Select all ${counts.more ? "results" : number(counts.total)}`, () => selectAll(given), {
        key: "a",
      }),
    h("div", null, actions),
    iconButton("close", "Clear the selection", () => update({ selected: new Set() })),
  );
}
