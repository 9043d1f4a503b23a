// One thread from its start: a captured session, an imported chat, or the parts of a document.

import { heading, text } from "./controls.js";
import { h } from "./dom.js";
import { moment, number } from "./format.js";
import { pagedList, row } from "./paging.js";
import { linkTo } from "./place.js";
import { scopeLabel } from "./scopes.js";
import { state } from "./state.js";

export const THREAD_NAMES = { conversation: "session", document: "document", note: "thread" };

export function threadView() {
  const list = pagedList({ operation: "thread", given: { id: state.place.session }, field: "memories" }, turns);
  return { page: [h("a.back", linkTo({ session: "", id: "" }), "← Memories"), list] };
}

function turns(memories, { total }) {
  const [first] = memories;
  if (!first) return heading("Nothing is left of this thread");
  const [title, unit] = first.kind === "conversation" ? ["Session", "turn"] : ["Thread", "part"];
  const turn = ({ id, created_at, content }) =>
    h("li", { key: id }, row("a.row", id, h("div.meta", null, moment(created_at)), text(content)));
  return [
    heading(title, `${number(total)} ${unit}${total === 1 ? "" : "s"} in `, scopeLabel(first.scope)),
    h("ol.cards.turns", null, memories.map(turn)),
  ];
}
