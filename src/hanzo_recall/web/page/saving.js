// Saving a draft beside other writers. A change by someone else is kept, or shown for the user to choose.

import { call } from "./api.js";
import { draftOf, FIELDS, formValues, same, setDraft, touched } from "./drafts.js";
import { go } from "./place.js";
import { audience, resolveScope, scopeName } from "./scopes.js";
import { once, state, toast, update } from "./state.js";

export const isSaving = (id) => state.pending.has(`save ${id}`);

/** The tags, with those that are still in the field as text. */
export const allTags = ({ tags, typedTag = "" }) => [
  ...new Set([...tags, ...typedTag.split(",").flatMap((tag) => tag.trim() || [])]),
];

/** The fields that both sides changed, each in its own way. Tags never clash, since they merge one by one. */
export const clashes = (draft, present) =>
  touched(draft).filter((name) => {
    const theirs = formValues(present)[name];
    return name !== "tags" && !same(theirs, draft.base[name]) && !same(theirs, draft.values[name]);
  });

/** The same changes, made to the memory as it is now. */
export function rebased(draft, present) {
  const { base, values } = draftOf(present);
  for (const name of touched(draft)) values[name] = draft.values[name];
  const removed = new Set(draft.base.tags).difference(new Set(draft.values.tags));
  const added = new Set(draft.values.tags).difference(new Set(draft.base.tags));
  return { base, values: { ...values, tags: [...new Set(base.tags).difference(removed).union(added)] } };
}

function argumentsOf({ base, values }, names) {
  const given = {
    ...values,
    content: base.crlf ? values.content.replaceAll("\n", "\r\n") : values.content,
    expires_at: values.expires_at && new Date(values.expires_at).toISOString(),
    // It goes as text, since parsing it here would round large numbers.
    metadata: values.metadata.trim(),
  };
  return Object.fromEntries(names.map((name) => [name, given[name]]));
}

/** `write(draft)` gives the server's reply, or nothing if the user must choose first. */
function saving(id, draft, write) {
  const fail = (error) => {
    const problem = error.status && error.status < 500 ? error.message : `${error.message} Your draft is kept.`;
    if (state.place.id === id) update({ unsaved: { problem } });
    else toast(`Not saved. ${problem}`);
  };
  const { scope, problem } = resolveScope(draft.values);
  if (problem) return update({ unsaved: { problem } });
  const values = { ...draft.values, scope, tags: allTags(draft.values), typedTag: "", typedScope: null };
  async function action() {
    // An earlier "Saved" must not pass for the outcome of this one.
    update({ unsaved: {}, toast: null });
    const reply = await write({ ...draft, values });
    if (!reply) return;
    if (state.place.id === id) go({ id: reply.id }, { replace: true });
    setDraft(id, null);
    const where = reply.scope ?? scope;
    const outcome = reply.repeat ? "That was already remembered" : "Saved";
    toast(
      `${outcome} in ${scopeName(where)}. ${audience(where)}${reply.redacted ? " A credential was taken out." : ""}`,
    );
  }
  once(`save ${id}`, action, fail);
}

async function write(id, draft) {
  const changed = touched(draft);
  if (!changed.length) return { id };
  try {
    return await call("update", { id, if_version: draft.base.version, ...argumentsOf(draft, changed) });
  } catch (error) {
    if (![404, 409].includes(error.status)) throw error;
    const present = await call("inspect", { id }).catch((failure) => {
      if (failure.status !== 404) throw failure;
      return { id, state: "gone" };
    });
    if (present.state === "live" && present.version === draft.base.version) throw error;
    if (present.state === "live" && !clashes(draft, present).length) return write(id, rebased(draft, present));
    setDraft(id, draft);
    if (state.place.id !== id) go({ id });
    update({ unsaved: { conflict: present } });
  }
}

export const saveAsNew = (id, draft, more) =>
  saving(id, draft, (whole) => call("remember", { ...argumentsOf(whole, FIELDS), ...more }));

export const save = (id, draft) =>
  id === "new" ? saveAsNew(id, draft) : saving(id, draft, (whole) => write(id, whole));

export const restoreAndSave = (id, draft) =>
  saving(id, draft, async (whole) => {
    await call("restore", { ids: [id] });
    return write(id, whole);
  });
