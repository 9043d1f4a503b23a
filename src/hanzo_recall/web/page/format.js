// Times, counts and texts, for people.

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
export const day = (time) => new Date(time).toLocaleDateString("en-GB", { dateStyle: "medium" });

export function when(time) {
  const age = Date.now() - new Date(time);
  const [unit, span] = SPANS.find(([, span]) => Math.abs(age) >= span) ?? [];
  const near = unit ? relative.format(-Math.trunc(age / span), unit) : "just now";
  return h("time", { datetime: time, title: moment(time) }, Math.abs(age) < 14 * 86_400_000 ? near : day(time));
}

/** A time in the browser's time zone, as a `datetime-local` field holds it. Its first ten characters are the date. */
export function localTime(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** When a day begins in the browser's time zone, or the day `later` days after it. */
export function dayStart(date, later = 0) {
  const start = new Date(`${date}T00:00`);
  start.setDate(start.getDate() + later);
  return start;
}

/** The start of a text, to say which memory is meant. */
export function quoted(text) {
  const letters = [...text.trim().slice(0, 200).replace(/\s+/g, " ")];
  return `“${letters.slice(0, 48).join("")}${letters.length > 48 ? "…" : ""}”`;
}

export const tagLabel = (tag) => h("bdi.tag", null, tag);
