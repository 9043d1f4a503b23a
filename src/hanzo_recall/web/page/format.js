// Times, counts and scopes, for people.

import { account } from "./api.js";
import { h } from "./dom.js";

const SPANS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const number = (count) => count.toLocaleString("en");
export const counted = (count) => `${number(count)} ${count === 1 ? "memory" : "memories"}`;
export const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const day = (time, timeZone) => new Date(time).toLocaleDateString("en-GB", { dateStyle: "medium", timeZone });

export function when(time) {
  const age = Date.now() - new Date(time);
  const [unit, span] = SPANS.find(([, span]) => Math.abs(age) >= span) ?? [];
  const near = unit ? relative.format(-Math.trunc(age / span), unit) : "just now";
  return h("time", { datetime: time, title: moment(time) }, Math.abs(age) < 14 * 86_400_000 ? near : day(time));
}

/** A project is known by the end of its address, and a token's own scopes need no name. */
export function scopeName(scope) {
  if (!account.local && `${scope}/`.startsWith(`${account.private}/`))
    return `Private${scope.slice(account.private.length)}`;
  return scope.startsWith("project/") ? scope.split("/").slice(1).slice(-2).join("/") : scope;
}

/** A dot whose colour follows from the scope's name, so that it is the same everywhere. */
export function scopeDot(scope) {
  const hue = [...scope].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 359, 7);
  return h("i.dot", { style: { background: `oklch(0.72 0.14 ${hue})` } });
}

export const scopeLabel = (scope) =>
  h("span.scope", { title: scope }, scopeDot(scope), h("bdi", null, scopeName(scope)));
export const tagLabel = (tag) => h("bdi.tag", null, tag);
