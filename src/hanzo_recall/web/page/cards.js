// Memories as rows of a list, each with its checkbox and its keys.

import { edit, forget, pin, restore, targetOf } from "./actions.js";
import { button, icon, text } from "./controls.js";
import { h } from "./dom.js";
import { moment, tagLabel, when } from "./format.js";
import { isShortcut } from "./keys.js";
import { row } from "./paging.js";
import { linkTo } from "./place.js";
import { reasons } from "./reasons.js";
import { mayWrite, scopeLabel } from "./scopes.js";
import { toggle } from "./selection.js";
import { state, toast } from "./state.js";

const SHOWN_TAGS = 5;

export function cards(memories, which) {
  const best = Math.max(...memories.map((memory) => memory.score ?? 0));
  const ids = memories.map((memory) => memory.id);
  const list = (some) =>
    h(
      "ol.cards",
      null,
      some.map((memory) => card(memory, which, best, ids)),
    );
  if (state.place.kind !== "conversation" || state.place.q || which !== "live") return list(memories);
  const sessions = Map.groupBy(memories, ({ scope, thread, id }) => JSON.stringify([scope, thread ?? id]));
  return [...sessions].map(([key, turns]) =>
    h(
      "section.session",
      { key },
      h(
        "header",
        null,
        h("h2", null, `Session until ${moment(turns[0].created_at)}`),
        h("a", linkTo({ session: turns[0].id, id: "" }), icon("thread"), "Read the session"),
      ),
      list(turns),
    ),
  );
}

function card(memory, which, best, ids) {
  const { id } = memory;
  const live = which === "live";
  const keys = {
    x: () => toggle(id),
    Delete: which !== "forgotten" && (() => forget(targetOf(memory))),
    ...(live ? { e: () => edit(memory), p: () => pin(memory) } : { r: () => restore(targetOf(memory)) }),
  };
  function onkeydown(event) {
    if (!isShortcut(event) || !keys[event.key]) return;
    event.preventDefault();
    if (!mayWrite(memory.scope)) toast(`${targetOf(memory).name} is read-only for you.`);
    else if (!event.repeat) keys[event.key]();
  }
  const checkbox = h("input", {
    type: "checkbox",
    checked: state.selected.has(id),
    "aria-label": "Select",
    "aria-describedby": `text-${id}`,
    onclick: (event) => toggle(id, event.shiftKey && ids),
  });
  const snippet = memory.parts.map((part, at) => (at % 2 ? h("mark", null, part) : part));
  return h(
    "li",
    { key: id, onkeydown },
    h("label.pick", null, mayWrite(memory.scope) && checkbox),
    row(
      live ? "a.row" : "a.row.gone",
      id,
      h("p.content", { dir: "auto", id: `text-${id}` }, snippet),
      meta(memory, which),
      memory.later?.map(({ content }) => text([h("b", null, "Newer: "), content.slice(0, 300)], "p.later")),
      memory.replaced?.map(({ content }) => text([h("b", null, "Replaced: "), content.slice(0, 300)], "p.later")),
      memory.explain && reasons(memory, best),
    ),
    !live && mayWrite(memory.scope) && button("restore", "Restore", keys.r),
  );
}

function meta(memory, which) {
  const ended = { forgotten: memory.forgotten_at, expired: memory.expires_at }[which];
  return h(
    "div.meta",
    null,
    memory.pinned && h("span.pinned", null, icon("pin"), "Pinned"),
    scopeLabel(memory.scope),
    memory.kind !== "note" && h("span.kind", null, memory.kind),
    (memory.tags ?? []).slice(0, SHOWN_TAGS).map(tagLabel),
    h(
      "span.end",
      null,
      memory.author && [h("bdi", null, memory.author), " · "],
      ended && `${which} `,
      when(ended ?? memory.created_at),
    ),
  );
}
