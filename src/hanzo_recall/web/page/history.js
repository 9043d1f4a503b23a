// What happened to one memory, newest first, with each change of its text as a diff.

import { diff } from "./diff.js";
import { h } from "./dom.js";
import { capital, moment, when } from "./format.js";
import { linkTo } from "./place.js";

const ACTIONS = {
  save: "Saved",
  edit: "Edited",
  repeat: "Saved again",
  import: "Changed by an import",
  supersede: "Superseded",
  forget: "Forgotten",
  restore: "Restored",
};
// Comparing texts is slow, and the page is drawn often.
const drawn = new WeakMap();

export function historyOf(memory) {
  if (!drawn.has(memory)) {
    const firstText = memory.steps.find((step) => step.before.content)?.before.content ?? memory.content;
    const replaced = memory.related.filter((other) => other.until);
    drawn.set(memory, [
      ...memory.steps.map(step).reverse(),
      ...replaced.reverse().map((other) => predecessor(other, firstText)),
    ]);
  }
  return h(
    "ol.history",
    null,
    drawn.get(memory).map((item) => item()),
  );
}

function step({ action, at, by, before, after }) {
  const { content, ...fields } = before;
  const changes = [
    content && diff(content, after.content),
    Object.keys(fields).map((name) => h("div.field", null, fieldChange(name, before[name], after[name]))),
  ];
  const title = h("span", null, h("b", null, ACTIONS[action] ?? action), by && [" by ", h("bdi", null, by)]);
  return () => h("li", null, h("p.step", null, title, when(at)), changes);
}

function predecessor({ id, until, content }, successor) {
  const change = diff(content, successor.slice(0, 2_000));
  const title = () => h("b", null, h("a", linkTo({ id }), "Replaced an earlier memory"));
  return () => h("li", null, h("p.step", null, title(), when(until)), change);
}

function fieldChange(name, before, after) {
  if (name === "pinned") return after ? "Pinned" : "Unpinned";
  if (name === "metadata") return ["Metadata:", diff(before, after)];
  const texts = (value) =>
    [value ?? []].flat().map((each) => {
      if (name === "links") return `${each.type} ${each.id}`;
      return name.endsWith("_at") ? moment(each) : each;
    });
  const only = (kind, these, those) =>
    texts(these)
      .filter((text) => !texts(those).includes(text))
      .map((text) => [" ", h(kind, null, text)]);
  return [`${capital(name.replace("_at", ""))}:`, only("del", before, after), only("ins", after, before)];
}
