// Why a memory ranks where it does: each signal's part of its score.

import { h } from "./dom.js";

const NAMED = 4;
// Each signal's wording and colour. One that is not here shows under its own name.
const SIGNALS = new Map([
  ["keywords", ["words", "words"]],
  ["phrase", ["word order", "words"]],
  ["exact", ["exact match", "words"]],
  ["subject", ["subject", "words"]],
  ["opening", ["opening words", "words"]],
  ["meaning", ["meaning", "meaning"]],
  ["passage", ["meaning in context", "meaning"]],
  ["answer", ["kind of answer", "meaning"]],
  ["context", ["nearby memories", "context"]],
  ["thread", ["thread", "context"]],
  ["date", ["date", "time"]],
  ["newer", ["newer", "time"]],
  ["older", ["older", "time"]],
  ["latest", ["latest", "time"]],
  ["rule", ["standing rule", "context"]],
  ["pinned", ["pinned", "time"]],
]);

export function reasons({ score, explain, thread }, best) {
  const parts = Object.entries(explain)
    .sort((a, b) => b[1] - a[1])
    .map(([name, part]) => {
      // A memory in no thread is ranked as a thread of one.
      const [label, tone] =
        name === "thread" && !thread ? ["overall fit", "context"] : (SIGNALS.get(name) ?? [name, "other"]);
      return { label, tone, part };
    });
  const pieces = parts.map(({ tone, part }) => h("i", { "data-tone": tone, style: `flex-grow: ${part * 1000}` }));
  const title = `Score ${score}: ${parts.map(({ label, part }) => `${label} ${part}`).join(", ")}`;
  return h(
    "div.reasons",
    { title },
    h("span.meter", null, h("span", { style: `width: ${Math.max((100 * score) / best, 4)}%` }, pieces)),
    parts
      .slice(0, NAMED)
      .map(({ label, tone, part }) =>
        h("span", null, h("i.dot", { "data-tone": tone }), `${label} `, h("b", null, part.toFixed(1))),
      ),
  );
}
