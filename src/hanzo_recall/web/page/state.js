// The one owner of the page's state. Views are functions of it: they keep none, and change it only by `update`.

import { call } from "./api.js";

export const state = {
  /** The reply to `whoami`, once signed in. */
  account: null,
  /** While the sign-in form shows: what went wrong, or "". */
  signIn: null,
  /** Where the user is. See place.js. */
  place: {},
  /** A scroll position that waits for its list to load. */
  scrollTo: null,
  /** Rows have arrived above those in view. */
  arrived: false,
  /** What the server has answered, by name. See `load`. */
  loaded: new Map(),
  /** Grows when the memories may have changed. */
  revision: 0,
  /** Grows with each poll. */
  tick: 0,
  /** The error of the last poll. */
  outage: null,
  /** Unsaved edits, by memory id or "new". See drafts.js. */
  drafts: {},
  /** Why the open draft was not saved: a `problem` in words, or the `conflict` with the memory as it is now. */
  unsaved: {},
  selected: new Set(),
  /** The names of the actions that are under way. */
  pending: new Set(),
  /** How many entries each facet shows. */
  facetSizes: { scope: 12, tag: 16, kind: 3 },
  /** On a phone, the filters are open. */
  filtering: false,
  /** In Review: how often the findings were asked for, the verdicts given since, and the findings skipped. */
  review: { round: 0, done: [], skipped: [] },
  dialog: null,
  toast: null,
};

let draw;
let drawing = false;
let outdated = false;
const wanted = new Set();

export function start(drawPage) {
  draw = drawPage;
}

export function update(changes) {
  Object.assign(state, changes);
  outdated = true;
  // Drawing can fire events, such as `blur`, whose listeners update again.
  if (drawing) return;
  drawing = true;
  try {
    while (outdated) {
      outdated = false;
      wanted.clear();
      draw();
      for (const name of state.loaded.keys()) if (!wanted.has(name)) state.loaded.delete(name);
    }
  } finally {
    drawing = false;
  }
}

export const refresh = () => update({ revision: state.revision + 1 });

/**
 * For a view: the last reply to an operation, as `{ data, error, current }`. `current` is false while `data` is still
 * the reply to other arguments. It is asked for again when `given` or `revision` changes, and dropped when no view asks.
 * `fetch` replaces the plain call, and `delay` waits for a pause in typing.
 */
export function load(name, operation, given, { fetch = call, delay = 0, revision = state.revision } = {}) {
  const key = JSON.stringify([operation, given]);
  const slot = state.loaded.get(name) ?? {};
  state.loaded.set(name, slot);
  wanted.add(name);
  const isRetry = slot.error && slot.askedAt !== state.revision;
  // A reply that is on its way is awaited, or a busy store would never be shown.
  if (slot.key !== key || (!slot.request && (slot.revision !== revision || isRetry))) {
    const request = Symbol();
    const isLatest = () => slot.request === request;
    const settle = (outcome) => isLatest() && Object.assign(slot, outcome, { request: null }) && update();
    const previous = slot.dataKey === key ? slot.data : null;
    const ask = () =>
      isLatest() &&
      fetch(operation, given, previous).then(
        (data) => settle({ data, dataKey: key, error: null }),
        (error) => settle({ error }),
      );
    Object.assign(slot, {
      error: slot.key === key ? slot.error : null,
      key,
      revision,
      request,
      askedAt: state.revision,
    });
    setTimeout(ask, slot.data && !previous ? delay : 0);
  }
  return { data: slot.data, error: slot.error, current: slot.dataKey === key };
}

let toastTimer;

/** A line at the foot of the page. `undo` adds a button, and `stay` keeps it until the next one. */
export function toast(text, { undo, stay } = {}) {
  clearTimeout(toastTimer);
  if (!stay) toastTimer = setTimeout(() => update({ toast: null }), undo ? 30_000 : 8_000);
  update({ toast: { text, undo } });
}

/** Runs an action unless the one of that name is still under way. A failure shows as a toast, or goes to `fail`. */
export async function once(name, action, fail = (error) => toast(error.message)) {
  if (state.pending.has(name)) return;
  update({ pending: new Set(state.pending).add(name) });
  try {
    await action();
  } catch (error) {
    fail(error);
  } finally {
    update({ pending: state.pending.difference(new Set([name])), revision: state.revision + 1 });
  }
}
