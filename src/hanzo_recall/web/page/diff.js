// A word-by-word difference between two texts.

import { h } from "./dom.js";

const MOST_CELLS = 4_000_000;
const CONTEXT = 120;
// A word takes the space before it along, so that two phrases are not chopped up at the spaces that they share.
const WORD = /\s*(?:\p{sc=Han}|(?:(?!\p{sc=Han})[\p{L}\p{N}\p{M}])+|\S)|\s+/gu;
const words = (text) => text.match(WORD) ?? [];

function runsOf(before, after) {
  const runs = [];
  for (const [kind, word] of steps(words(before), words(after))) {
    if (runs.at(-1)?.[0] === kind) runs.at(-1)[1] += word;
    else runs.push([kind, word]);
  }
  return runs;
}

const changed = (tag, text) => (/^ \S/.test(text) ? [" ", h(tag, null, text.slice(1))] : h(tag, null, text));

/** Both texts whole, each with the words that only it has marked. */
export function sides(one, other) {
  const runs = runsOf(one, other);
  const side = (own) => runs.map(([kind, text]) => (kind ? kind === own && changed("mark", text) : text));
  return [side("del"), side("ins")];
}

export function diff(before, after) {
  const runs = runsOf(before, after);
  const short = (text) => (text.length > 3 * CONTEXT ? `${text.slice(0, CONTEXT)} … ${text.slice(-CONTEXT)}` : text);
  return h(
    "p.content.diff",
    { dir: "auto" },
    runs.map(([kind, text]) => (kind ? changed(kind, text) : short(text))),
  );
}

/** Yields each word with "del", "ins" or "", by the longest common subsequence. */
function* steps(old, now) {
  let [start, end] = [0, 0];
  const shorter = Math.min(old.length, now.length);
  while (start < shorter && old[start] === now[start]) start++;
  while (end < shorter - start && old.at(-1 - end) === now.at(-1 - end)) end++;
  const [a, b] = [old, now].map((list) => list.slice(start, list.length - end));
  // Past this size, the middle shows as replaced whole.
  const common = a.length * b.length <= MOST_CELLS ? commonLengths(a, b) : null;
  yield ["", old.slice(0, start).join("")];
  for (let [i, j] = [0, 0]; i < a.length || j < b.length;) {
    if (common && a[i] === b[j]) {
      yield ["", a[i++]];
      j++;
    } else if (j === b.length || (i < a.length && (!common || common[i + 1][j] >= common[i][j + 1]))) {
      yield ["del", a[i++]];
    } else {
      yield ["ins", b[j++]];
    }
  }
  yield ["", old.slice(old.length - end).join("")];
}

function commonLengths(a, b) {
  const table = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      table[i][j] = a[i] === b[j] ? table[i + 1][j + 1] + 1 : Math.max(table[i + 1][j], table[i][j + 1]);
    }
  }
  return table;
}
