// Signing in and out, and the poll that notices changes and outages.

import { post, request } from "./api.js";
import { claimDrafts, clearDrafts, storedDrafts } from "./drafts.js";
import { addressFields, followAddress } from "./place.js";
import { state, update } from "./state.js";

const POLL_MS = 2_000;
const BACKENDS_POLL_MS = 1_000;
const TIMEOUT_MS = 4_000;
// A change that arrives late, as by sync, may leave the `mark` of `pulse` as it was.
const REFRESH_EVERY = 15;
let timer, mark;
let polling = false;

/** Takes the token or the one-time ticket from the address, if it has one. */
export async function enter() {
  const { token, ticket } = addressFields();
  followAddress();
  try {
    if (token || ticket) sessionStorage.token = token ?? (await post("sign-in", { ticket })).token;
  } catch (error) {
    return update({ signIn: error.message });
  }
  if (token || ticket) update({ account: null });
  await poll();
}

export function signIn(token) {
  sessionStorage.token = encodeURIComponent(token.trim());
  poll();
}

/** Reloads, so that nothing that this token saw stays in the page. */
export function signOut() {
  clearDrafts();
  sessionStorage.clear();
  location.replace(location.pathname);
}

export function onRefused({ detail: sent }) {
  if (sent !== `Bearer ${sessionStorage.token}`) return;
  const cause = sessionStorage.owner === "" ? "This link has ended. Open the one that hanzo-recall ui prints." : null;
  const kept = Object.keys(storedDrafts()).length ? " Your draft is kept." : "";
  sessionStorage.removeItem("token");
  const signIn = (cause ?? "That token is wrong, or was revoked.") + kept;
  update({ signIn, account: null, outage: null, dialog: null, toast: null, unsaved: {}, selected: new Set() });
}

export async function poll() {
  if (polling) return;
  clearTimeout(timer);
  if (!sessionStorage.token) return update({ signIn: state.signIn ?? "", account: null });
  polling = true;
  const changes = { tick: state.tick + 1, outage: null };
  try {
    if (!state.account) await identify();
    const { mark: latest } = await post("api/pulse", {}, AbortSignal.timeout(TIMEOUT_MS));
    const failed = state.outage || [...state.loaded.values()].some(({ error }) => error && !(error.status < 429));
    if (latest !== mark || failed || changes.tick % REFRESH_EVERY === 0) changes.revision = state.revision + 1;
    mark = latest;
  } catch (error) {
    // An outage says nothing about the token, so it never leads to the sign-in form.
    if (error.status !== 401) Object.assign(changes, { outage: error, signIn: null });
  }
  polling = false;
  timer = setTimeout(() => document.hidden || poll(), state.place.view === "backends" ? BACKENDS_POLL_MS : POLL_MS);
  update(changes);
}

async function identify() {
  const account = await (await request("api/whoami", { signal: AbortSignal.timeout(TIMEOUT_MS) })).json();
  claimDrafts(account.name ?? "");
  update({ account, signIn: null, drafts: storedDrafts(), scrollTo: state.place.scroll ?? 0 });
}
