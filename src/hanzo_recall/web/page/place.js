// Where the user is: the view, the search, the filters, the open memory, and how far down the list.
//
// A link may hold all of that, but the address keeps only the view and ids. The rest is in session storage, under the
// key of its history entry, so that signing out leaves no words in the browser's history.

import { keptDrafts } from "./drafts.js";
import { $ } from "./dom.js";
import { state, update } from "./state.js";

const IN_ADDRESS = ["view", "id", "session"];
const OF_LIST = ["view", "session", "q", "scope", "tag", "kind", "state", "since", "until"];

const only = (names, place) => names.filter((name) => place[name]).map((name) => [name, place[name]]);
const fragment = (names, place) => `#${new URLSearchParams(only(names, place))}`;
const sameList = (one, other) => fragment(OF_LIST, one) === fragment(OF_LIST, other);
const newKey = () => `place ${Date.now()} ${Math.random()}`;

export const addressFields = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The attributes of a link that changes the place. */
export const linkTo = (changes) => ({
  href: fragment([...OF_LIST, "id"], { ...state.place, ...changes }),
  onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  },
});

export function go(changes, { replace = false } = {}) {
  const place = { ...state.place, ...changes };
  if (!sameList(place, state.place)) Object.assign(place, { count: 0, scroll: 0 });
  const address = fragment(IN_ADDRESS, place);
  if (!replace) history.pushState(newKey(), "", address);
  else if (address !== (location.hash || "#")) history.replaceState(history.state, "", address);
  arrive(place);
}

/** On loading, on Back and Forward, and when the address is edited. */
export function followAddress() {
  const stored = history.state && JSON.parse(sessionStorage.getItem(history.state));
  // An entry whose place is gone is from before a sign-out.
  const place = history.state ? (stored ?? {}) : Object.fromEntries(only([...OF_LIST, "id"], addressFields()));
  history.replaceState(history.state ?? newKey(), "", fragment(IN_ADDRESS, place));
  arrive(place, { restore: true });
}

/** Records how far the list has been loaded or scrolled, which needs no drawing. */
export function savePlace(changes) {
  Object.assign(state.place, changes);
  sessionStorage.setItem(history.state, JSON.stringify(state.place));
}

function arrive(place, { restore = false } = {}) {
  const changes = { drafts: keptDrafts(place.id), dialog: null, ...(place.id !== state.place.id && { unsaved: {} }) };
  if (!sameList(place, state.place)) {
    Object.assign(changes, { selected: new Set(), arrived: false, scrollTo: place.scroll ?? 0 });
    if (!place.scroll) $("#view")?.scrollTo(0, 0);
  } else if (restore) {
    changes.scrollTo = place.scroll ?? 0;
  }
  state.place = place;
  savePlace({});
  update(changes);
}
