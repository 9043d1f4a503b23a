// The panel for one memory: its fields, its links, and its history.

import { forget, pin, restore } from "./actions.js";
import { call, latestOnly, mayWrite } from "./api.js";
import { diff } from "./diff.js";
import { $, button, emptyState, errorState, fill, h, iconButton, listOf, notices } from "./dom.js";
import { editor } from "./editor.js";
import { capital, moment, scopeLabel, tagLabel, when } from "./format.js";
import { go, link } from "./place.js";

const PREVIEWS = 20;
const FIELDS = ["scope", "tags", "pinned", "thread", "metadata", "created_at", "expires_at", "links"];
const panel = $("#detail");
const load = latestOnly();
let shown;

export function showDetail(id, stale) {
  if (id === shown && (!stale || !id || panel.querySelector("form"))) return;
  const previous = shown;
  shown = id;
  panel.hidden = !id;
  if (!id) {
    fill(panel);
    [...document.querySelectorAll("a.row")].find((row) => row.dataset.id === previous)?.focus();
  } else if (id === "new") {
    edit({});
  } else {
    if (id !== previous) frame("Memory");
    const ifStillOpen = (draw) => (outcome) => id === shown && draw(outcome);
    load(
      call("get", { id, whole: true }),
      ifStillOpen(showMemory),
      ifStillOpen((error) => showFailure(id, error)),
    );
  }
}

function frame(title, ...content) {
  const close = iconButton("close", "Close", () => go({ id: "" }));
  const focused =
    !panel.children.length || panel.contains(document.activeElement) || document.activeElement.matches(".row");
  fill(panel, h("header", null, h("h2", null, title), close), content);
  if (focused) panel.focus();
}

function edit(memory) {
  const done = (id) => {
    shown = undefined;
    go({ id }, { replace: true });
  };
  frame(memory.id ? "Edit memory" : "New memory", editor(memory, done));
  panel.querySelector("textarea").focus();
}

function showFailure(id, error) {
  const retry = () => showDetail(id, true);
  if (error.status !== 404) return frame("Memory", errorState(error, retry));
  const undo = button("restore", "Restore", () => restore({ id }));
  const state = /\brestore\b/.test(error.message)
    ? emptyState("forgotten", "Forgotten or expired", "Agents no longer see it.", undo)
    : emptyState("search", "No such memory", "It was erased, or is in a scope that you cannot read.");
  frame("Memory", state);
}

function showMemory(memory) {
  const keyed = (key, symbol, label, action, kind) => {
    const element = button(symbol, label, () => action(memory), kind);
    return Object.assign(element, { ariaKeyShortcuts: key, title: `Key: ${key}` });
  };
  const actions = [
    keyed("e", "edit", "Edit", edit),
    keyed("p", "pin", memory.pinned ? "Unpin" : "Pin", pin),
    memory.superseded_at && button("restore", "Restore", () => restore(memory)),
    keyed("Delete", "forgotten", "Forget", forget, "danger"),
  ];
  const facts = {
    Scope: scopeLabel(memory.scope),
    Tags: memory.tags?.map(tagLabel),
    Thread: memory.thread,
    Saved: moment(memory.created_at),
    "Written by": memory.author,
    Expires: memory.expires_at && moment(memory.expires_at),
    Superseded: memory.superseded_at && moment(memory.superseded_at),
    Metadata: memory.metadata && h("pre", null, JSON.stringify(memory.metadata, null, 2)),
    Id: h("code", null, memory.id),
  };
  const links = [
    ...(memory.superseded_by ? [{ id: memory.superseded_by, type: "superseded by" }] : []),
    ...memory.links,
  ];
  frame(
    "Memory",
    notices(memory),
    h("p.content.whole", { dir: "auto" }, memory.content),
    h("div.actions", null, mayWrite(memory.scope) ? actions : h("span.hint", null, "This scope is read-only for you.")),
    listOf("dl", Object.entries(facts), ([name, value]) => value && [h("dt", null, name), h("dd", null, value)]),
    links.length && [h("h3", null, "Links"), listOf("ul.links", links, linked)],
    memory.history.length && [h("h3", null, "History"), h("ol.history", null, versions(memory))],
  );
}

function linked({ id, type, direction }, at) {
  const preview = h("span.content", { dir: "auto" }, id);
  // If a preview fails to load, the link shows the id.
  if (at < PREVIEWS)
    call("get", { id }).then(
      (other) => fill(preview, other.content.slice(0, 300)),
      () => {},
    );
  return h(
    "li",
    null,
    h("a", { href: link({ id }) }, h("bdi.kind", null, `${direction === "in" ? "←" : "→"} ${type}`), preview),
  );
}

function fieldChange(name, before, after) {
  if (name === "pinned") return after ? "Pinned" : "Unpinned";
  const texts = (value) =>
    [value ?? []].flat().map((each) => {
      if (name === "links") return `${each.type} ${each.id}`;
      return name.endsWith("_at") ? moment(each) : name === "metadata" ? JSON.stringify(each) : each;
    });
  const only = (kind, these, those) =>
    texts(these)
      .filter((text) => !texts(those).includes(text))
      .map((text) => [" ", h(kind, null, text)]);
  return [`${capital(name.replace("_at", ""))}:`, only("del", before, after), only("ins", after, before)];
}

/** Newest first. A version holds the old values, so the new ones come from walking back from the present. */
function versions(memory) {
  let after = memory;
  return memory.history.toReversed().map((version) => {
    const fields = FIELDS.filter((name) => name in version);
    const title = version.id ? h("a", { href: link({ id: version.id }) }, "Replaced an earlier memory") : "Edited";
    const item = h(
      "li",
      null,
      h("p.step", null, h("b", null, title), when(version.until)),
      version.content !== after.content && diff(version.content, after.content),
      fields.map((name) => h("p.field", null, fieldChange(name, version[name], after[name]))),
    );
    after = version.id ? { ...after, content: version.content } : { ...after, ...version };
    return item;
  });
}
