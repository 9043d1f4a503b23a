// A question that must be answered before an action goes on.

import { button } from "./controls.js";
import { h } from "./dom.js";
import { state, update } from "./state.js";

/**
 * `body(values, change)` draws its fields, and a truthy `problem(values)` blocks it. The `confirm` button calls
 * `then(values)`. With `danger`, it opens with the focus on Cancel.
 */
export const ask = (question) => update({ dialog: { values: {}, ...question } });

export function dialog() {
  if (!state.dialog) return null;
  const { title, values, body, problem, confirm, danger, then } = state.dialog;
  const change = (changes) => update({ dialog: { ...state.dialog, values: { ...state.dialog.values, ...changes } } });
  function close() {
    // Closing it first gives the focus back to whatever opened it.
    document.querySelector("dialog")?.close();
    update({ dialog: null });
  }
  function onsubmit(event) {
    event.preventDefault();
    if (problem?.(values)) return;
    close();
    then(values);
  }
  return h(
    "dialog",
    { "aria-labelledby": "question", mount: (element) => element.showModal(), oncancel: close },
    h(
      "form.editor",
      { onsubmit },
      h("h2", { id: "question" }, title),
      body(values, change),
      h(
        "div.actions",
        null,
        button(null, confirm ? "Cancel" : "Close", close),
        confirm && h(danger ? "button.primary.grave" : "button.primary", null, confirm),
      ),
    ),
  );
}
