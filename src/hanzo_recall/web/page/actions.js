// What the buttons and keys do to memories. Each ends with a toast, which offers Undo unless the user had to confirm.

import { call, request } from "./api.js";
import { ask } from "./dialogs.js";
import { h } from "./dom.js";
import { draftOf, setDraft } from "./drafts.js";
import { counted, number, quoted } from "./format.js";
import { go } from "./place.js";
import { audience, resolveScope, scopeName, scopePicker, writableScopes } from "./scopes.js";
import { once, state, toast, update } from "./state.js";

/** The target of an action: its `ids`, and a `name` if it is one memory. */
export const targetOf = ({ id, content, parts, scope }) => ({
  ids: [id],
  name: quoted(content ?? parts.join("")),
  scope,
});

/** `describe(what)` gives the toast's text, where `what` names or counts the memories that changed. */
const editMany = ({ ids, name }, given, describe, done) =>
  once(`change ${ids[0]}`, async () => {
    if (!name) toast(`Changing ${counted(ids.length)}…`, { stay: true });
    const { count, skipped, undo, notices = [] } = await call("edit_many", { ids, ...given });
    const left = skipped > 0 && `Left as read-only or gone: ${number(skipped)}.`;
    const said = [count ? describe(name ?? counted(count)) : "Nothing changed.", left, ...notices];
    const takeBack = () =>
      once(`undo ${undo}`, async () => {
        const { count } = await call("undo", { undo });
        toast(count ? `Undone for ${name ?? counted(count)}.` : "Nothing was undone: it has changed again since.");
      });
    toast(said.filter(Boolean).join(" "), { undo: count > 0 && takeBack });
    update({ selected: state.selected.difference(new Set(ids)) });
    done?.();
  });

const closePanelOf = (ids) => ids.includes(state.place.id) && go({ id: "" }, { replace: true });

export const forget = (target) =>
  editMany(
    target,
    { action: "forget" },
    (what) => `Forgot ${what}.`,
    () => closePanelOf(target.ids),
  );

export const restore = (target) => editMany(target, { action: "restore" }, (what) => `Restored ${what}.`);

export const pin = (memory) =>
  once(`change ${memory.id}`, async () => {
    await call("update", { id: memory.id, pinned: !memory.pinned });
    toast(`${memory.pinned ? "Unpinned" : "Pinned"} ${targetOf(memory).name}.`);
  });

/** A row has only a snippet, so its memory is read first. */
export const edit = (memory) =>
  once(`open ${memory.id}`, async () => {
    const whole = memory.parts ? await call("inspect", { id: memory.id }) : memory;
    if (state.place.id !== memory.id) go({ id: memory.id });
    if (!state.drafts[memory.id]) setDraft(memory.id, draftOf(whole));
  });

export function move(target, verb = "Move") {
  const scope = writableScopes().find((each) => ![target.scope, state.account.private].includes(each));
  ask({
    title: `${verb} ${target.name ?? counted(target.ids.length)}`,
    values: { scope: scope ?? state.account.private },
    body: (values, change) => scopePicker("move-scope", values, change),
    problem: (values) => resolveScope(values).problem,
    confirm: verb,
    then(values) {
      const to = resolveScope(values).scope;
      editMany(target, { action: "move", to }, (what) => `Moved ${what} to ${scopeName(to)}. ${audience(to)}`);
    },
  });
}

export const retag = (target) =>
  ask({
    title: `Tag ${counted(target.ids.length)}`,
    values: { tags: "", remove: false },
    body: ({ tags, remove }, change) => [
      h("label", { for: "bulk-tags" }, "Tags, with commas between"),
      h("input", { id: "bulk-tags", required: "", value: tags, oninput: (e) => change({ tags: e.target.value }) }),
      h(
        "label.option",
        null,
        h("input", { type: "checkbox", checked: remove, onchange: (e) => change({ remove: e.target.checked }) }),
        "Take them off instead",
      ),
    ],
    confirm: "Apply",
    then: ({ tags, remove }) =>
      editMany(
        target,
        { action: remove ? "untag" : "tag", tags: tags.split(",").filter((tag) => tag.trim()) },
        (what) => `${remove ? "Untagged" : "Tagged"} ${what}.`,
      ),
  });

/** `narrow` gives, once the user has confirmed, those of the ids that are still to be erased. */
export function erase({ ids: chosen, name }, narrow = (ids) => ids) {
  ask({
    title: `Erase ${name ?? counted(chosen.length)} for good?`,
    body: () =>
      h("p", null, "The text and its history are removed, and nothing brings them back. Backups keep theirs."),
    confirm: "Erase",
    danger: true,
    then: () =>
      once(`change ${chosen[0]}`, async () => {
        const ids = await narrow(chosen);
        const { notices = [] } = ids.length ? await call("forget", { ids, purge: true }) : {};
        const left = ids.length < chosen.length && `Left as restored or gone: ${number(chosen.length - ids.length)}.`;
        for (const id of ids.filter((each) => each in state.drafts)) setDraft(id, null);
        closePanelOf(ids);
        update({ selected: new Set() });
        toast([`Erased ${name ?? counted(ids.length)} for good.`, left, ...notices].filter(Boolean).join(" "));
      }),
  });
}

export const download = () =>
  once("export", async () => {
    const included = "Forgotten, superseded and expired ones are included, with every earlier version.";
    const chunks = [];
    let lines = 0;
    const showProgress = () => toast(`Exporting: ${counted(lines)} so far. ${included}`, { stay: true });
    showProgress();
    const reader = (await request("api/export")).body.getReader();
    for (let chunk; (chunk = (await reader.read()).value);) {
      chunks.push(chunk);
      for (let at = -1; (at = chunk.indexOf(10, at + 1)) >= 0;) lines++;
      showProgress();
    }
    const href = URL.createObjectURL(new Blob(chunks));
    Object.assign(document.createElement("a"), { href, download: "memories.jsonl" }).click();
    URL.revokeObjectURL(href);
    toast(`Exported ${counted(lines)}. ${included}`);
  });
