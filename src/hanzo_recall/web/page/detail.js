// The panel for one memory, in any state: its text, its fields, its links and its history.

import { edit, erase, forget, move, pin, restore, targetOf } from "./actions.js";
import { button, emptyState, errorState, icon, iconButton, listOf, notice, notices, text } from "./controls.js";
import { h } from "./dom.js";
import { editor } from "./editor.js";
import { capital, moment, tagLabel } from "./format.js";
import { historyOf } from "./history.js";
import { go, linkTo } from "./place.js";
import { audience, mayWrite, scopeLabel } from "./scopes.js";
import { load, state } from "./state.js";
import { THREAD_NAMES } from "./thread.js";

// A longer text is set smaller, and has its actions above it.
const LONG_CHARS = 400;

export function panel() {
  const { id } = state.place;
  if (!id) return null;
  if (id === "new" || state.drafts[id]) return frame(id === "new" ? "New memory" : "Edit memory", editor(id));
  const { data, error, current } = load("memory", "inspect", { id });
  if (error?.status === 404)
    return frame(
      "Memory",
      emptyState("search", "No such memory", "It was erased, or is in a scope that you cannot read."),
    );
  return frame("Memory", current ? memoryIn(data) : error && errorState(error));
}

const frame = (title, content) =>
  h(
    "aside",
    { id: "detail", key: `${title} ${state.place.id}`, "aria-label": title, tabindex: -1, mount: (it) => it.focus() },
    h(
      "header",
      null,
      h("h2", null, title),
      iconButton("close", "Close", () => go({ id: "" })),
    ),
    content,
  );

function memoryIn(memory) {
  const ended = memory.state !== "live" && memory[memory.state === "expired" ? "expires_at" : `${memory.state}_at`];
  const thread = h(
    "a.link",
    linkTo({ view: "", session: memory.id, id: "" }),
    icon("thread"),
    `Read the ${THREAD_NAMES[memory.kind]}`,
  );
  const facts = {
    Scope: [scopeLabel(memory.scope), !ended && h("span.hint.audience", null, audience(memory.scope))],
    Kind: memory.kind !== "note" && capital(memory.kind),
    Tags: memory.tags?.map(tagLabel),
    Thread: memory.thread && [h("bdi", null, memory.thread), thread],
    Key: memory.key,
    Dated: moment(memory.created_at),
    "Written by": memory.author,
    Expires: memory.expires_at && moment(memory.expires_at),
    Metadata: memory.metadata_text && h("pre", null, memory.metadata_text),
    Id: h("code", null, memory.id),
  };
  const links = memory.related.filter((other) => !other.until);
  const long = memory.content.length > LONG_CHARS;
  const actions = mayWrite(memory.scope)
    ? actionsFor(memory)
    : h("span.hint", null, "This scope is read-only for you.");
  const parts = [text(memory.content, long ? "p.content.whole.long" : "p.content.whole")];
  parts[long ? "unshift" : "push"](h(long ? "div.actions.above" : "div.actions", null, actions));
  return [
    notices(memory),
    ended && notice(`${capital(memory.state)} on ${moment(ended)}. Agents no longer see it.`),
    parts,
    listOf("dl", Object.entries(facts), ([name, value]) => value && [h("dt", null, name), h("dd", null, value)]),
    links.length && [h("h3", null, "Links"), listOf("ul.links", links, linked)],
    h("h3", null, "History"),
    historyOf(memory),
    mayWrite(memory.scope) && memory.state !== "forgotten" && h("div.actions", null, eraseButton(memory)),
  ];
}

const eraseButton = (memory) => button(null, "Erase for good", () => erase(targetOf(memory)), { kind: "danger" });

function actionsFor(memory) {
  const target = targetOf(memory);
  const forgetting = button("forgotten", "Forget", () => forget(target), { kind: "danger", key: "Delete" });
  if (memory.state !== "live") {
    const restoring = button("restore", "Restore", () => restore(target), { key: "r" });
    return [restoring, memory.state === "forgotten" ? eraseButton(memory) : forgetting];
  }
  return [
    button("edit", "Edit", () => edit(memory), { key: "e" }),
    button("pin", memory.pinned ? "Unpin" : "Pin", () => pin(memory), { key: "p" }),
    button("share", "Share", () => move(target, "Share"), { key: "s" }),
    forgetting,
  ];
}

const linked = ({ id, type, direction, content }) =>
  h(
    "li",
    null,
    h(
      "a",
      linkTo({ id }),
      h("bdi.kind", null, `${direction === "in" ? "←" : "→"} ${type}`),
      text(content, "span.content"),
    ),
  );
