// The form that writes or edits a memory.

import { account, change, mayWrite } from "./api.js";
import { button, fill, h, toast } from "./dom.js";
import { overview } from "./facets.js";
import { capital } from "./format.js";
import { place } from "./place.js";

/** `done` gets the memory's id, or nothing if a new one was cancelled. */
export function editor(memory, done) {
  const scopes = [...new Set([account.private, ...account.write, ...Object.keys(overview.scopes)])];
  const writable = scopes.filter((scope) => mayWrite(scope) && !scope.endsWith("*"));
  const scope = memory.scope ?? (writable.includes(place().scope) ? place().scope : account.private);
  const metadata = memory.metadata && JSON.stringify(memory.metadata, null, 2);
  const fields = {
    content: h("textarea", { rows: 8, required: "", dir: "auto" }, memory.content),
    scope: h("input", { value: scope, list: "scopes", required: "" }),
    tags: h("input", { value: memory.tags?.join(", "), placeholder: "deploy, decision" }),
    metadata: h("textarea.json", { rows: 3, placeholder: '{"ticket": "OPS-12"}', spellcheck: "false" }, metadata),
  };
  const initial = new Map(Object.values(fields).map((field) => [field, field.value]));
  const problem = h("p.problem", { role: "alert" });

  async function save(event) {
    event.preventDefault();
    // Only what was touched is sent, so that an agent's change to another field meanwhile is kept.
    const touched = Object.entries(fields).filter(([, field]) => !memory.id || field.value !== initial.get(field));
    const given = Object.fromEntries(touched.map(([name, field]) => [name, field.value]));
    if (given.metadata?.trim() === "") given.metadata = {};
    if (!touched.length) return done(memory.id);
    try {
      const saved = await (memory.id ? change("update", { id: memory.id, ...given }) : change("remember", given));
      toast(saved.repeat ? "That was already remembered." : "Saved.");
      done(saved.id);
    } catch (error) {
      fill(problem, error.message);
    }
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    if (event.key === "Escape" && [...initial].every(([field, value]) => field.value === value)) {
      event.stopPropagation();
      done(memory.id);
    }
  }

  const form = h(
    "form.editor",
    { onsubmit: save, onkeydown },
    Object.entries(fields).map(([name, field]) => {
      field.id = `edit-${name}`;
      return [h("label", { for: field.id }, capital(name)), field];
    }),
    h(
      "datalist",
      { id: "scopes" },
      writable.slice(0, 200).map((value) => h("option", { value })),
    ),
    problem,
    h(
      "div.actions",
      null,
      h("button.primary", null, "Save"),
      button(null, "Cancel", () => done(memory.id)),
    ),
    memory.id && h("p.hint", null, "The present version stays in the history."),
  );
  return form;
}
