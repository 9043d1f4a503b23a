// Unsaved edits. Each keystroke goes to local storage, so a draft outlives a reload, a new tab and a revoked token.
// A draft has the `base` that it was made from, and the form's `values`.

import { localTime } from "./format.js";
import { state, toast, update } from "./state.js";

export const FIELDS = ["content", "scope", "tags", "expires_at", "metadata"];

const prefix = (owner = sessionStorage.owner) => `draft ${JSON.stringify(owner)} `;
const storedKeys = (owner) => Object.keys(localStorage).filter((key) => key.startsWith(prefix(owner)));

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** A memory as the form holds it. */
export const formValues = ({ content = "", scope, tags = [], expires_at, metadata_text = "" }) => ({
  content: content.replace(/\r\n?/g, "\n"),
  scope,
  tags,
  expires_at: expires_at ? localTime(expires_at) : "",
  metadata: metadata_text,
});

export const draftOf = (memory) => ({
  base: { ...formValues(memory), version: memory.version, crlf: /\r\n/.test(memory.content) },
  values: formValues(memory),
});

export const touched = ({ base, values }) => FIELDS.filter((name) => !same(base[name], values[name]));
export const isDirty = (draft) => Boolean(touched(draft).length || draft.values.typedTag || draft.values.typedScope);

/** An editor that was opened and left untouched is no draft. */
export const keptDrafts = (open) =>
  Object.fromEntries(Object.entries(state.drafts).filter(([id, draft]) => id === open || isDirty(draft)));

/** Stores a draft, or with none drops it. */
export function setDraft(id, draft) {
  const { [id]: _, ...others } = state.drafts;
  try {
    if (draft && isDirty(draft)) localStorage.setItem(prefix() + id, JSON.stringify(draft));
    else localStorage.removeItem(prefix() + id);
  } catch {
    toast("The browser has no room for this draft, so save it before you close the tab.");
  }
  update({ drafts: draft ? { ...others, [id]: draft } : others });
}

export const storedDrafts = () =>
  Object.fromEntries(storedKeys().map((key) => [key.slice(prefix().length), JSON.parse(localStorage[key])]));

/** What is stored, and this tab's untouched editor, which is not. */
export const draftsAfterOtherTab = () => ({
  ...Object.fromEntries(Object.entries(state.drafts).filter(([, draft]) => !isDirty(draft))),
  ...storedDrafts(),
});

/** Drafts belong to a token's name, and follow a tab that signs in again without having signed out. */
export function claimDrafts(owner) {
  const earlier = sessionStorage.owner ?? owner;
  for (const key of earlier === owner ? [] : storedKeys(earlier)) {
    const claimed = prefix(owner) + key.slice(prefix(earlier).length);
    if (claimed in localStorage) continue;
    localStorage[claimed] = localStorage[key];
    localStorage.removeItem(key);
  }
  sessionStorage.owner = owner;
}

export function clearDrafts() {
  for (const key of storedKeys()) localStorage.removeItem(key);
}
