// The findings of `tidy`, one at a time, with a key for each verdict.

import { call } from "./api.js";
import { button, emptyState, heading, notices, results, text } from "./controls.js";
import { ask } from "./dialogs.js";
import { sides } from "./diff.js";
import { h } from "./dom.js";
import { counted, number, quoted, when } from "./format.js";
import { linkTo } from "./place.js";
import { scopeLabel } from "./scopes.js";
import { load, once, state, toast, update } from "./state.js";

const BATCH = 200;
const NAMES = { sides: ["Stays", "Is merged into it"], verdicts: { merge: "Merge", keep: "Keep apart" } };
// For each kind of finding: the question, the titles of its sides, and the wording of its verdicts.
const KINDS = {
  correction: {
    question: "Does the newer one correct the older?",
    sides: ["Older", "Newer"],
    verdicts: { newer: "Newer is right", older: "Older is right", both: "Both are true" },
  },
  duplicate: {
    question: "Do these say the same?",
    sides: ["Older", "Newer, which stays"],
    verdicts: { merge: "Merge", both: "Both stay" },
  },
  conflict: {
    question: "This was edited in two places. Which text stands?",
    sides: ["Present", "Other"],
    verdicts: { present: "Present text", other: "Other text" },
  },
  credential: {
    question: "This memory or its history holds a credential.",
    sides: ["Shown with it masked"],
    verdicts: { redact: "Redact", purge: "Purge", keep: "Keep" },
  },
  moved: { ...NAMES, question: "This project has moved. Bring its old memories along?" },
  scopes: { ...NAMES, question: "Are these one scope?" },
  tags: { ...NAMES, question: "Are these one tag?" },
};
const FINAL = {
  redact: "Its text is saved again without the credential, and the old memory is erased with its history.",
  purge: "The memory is erased with its history.",
};

const nameOf = ({ kind, subjects }) => JSON.stringify([kind, subjects]);
const setReview = (changes) => update({ review: { ...state.review, ...changes } });
const lookAgain = () => setReview({ round: state.review.round + 1, done: [], skipped: [] });

export function reviewView() {
  const { round } = state.review;
  // Finding them reads every memory, so it is done only on entering the view and on request.
  const fetch = async (operation) => {
    const reply = await call(operation, { limit: BATCH });
    setReview({ done: [], skipped: [] });
    return reply;
  };
  const loaded = load("findings", "tidy", { round }, { fetch, revision: 0 });
  const about = "Duplicates, corrections and stray names. Nothing changes without your verdict.";
  return { page: [heading("Review", about), results(loaded, (reply) => [notices(reply), queue(reply)])] };
}

function queue({ findings, counts }) {
  const { done, skipped } = state.review;
  const ended = new Set(done.map((verdict) => verdict.ended));
  const isOpen = (finding) =>
    !done.some(({ name }) => name === nameOf(finding)) && !finding.memories?.some(({ id }) => ended.has(id));
  const open = findings.filter(isOpen);
  const left = Object.values(counts).reduce((sum, count) => sum + count, 0) - (findings.length - open.length);
  const next = open.find((finding) => !skipped.includes(nameOf(finding)));
  if (next) return card(next, left);
  const again = button("restore", "Look again", lookAgain);
  if (left) return emptyState("review", `${number(left)} still open`, again);
  return emptyState("review", "Nothing to review", "No duplicates, open corrections or stray names were found.", again);
}

function card(finding, left) {
  const { question, sides: titles, verdicts } = KINDS[finding.kind];
  // An open memory has keys of its own.
  const keyed = (key, label, action) =>
    button(null, [label, h("kbd", { "aria-hidden": "true" }, key)], action, { key: !state.place.id && key });
  const skip = () => setReview({ skipped: [...state.review.skipped, nameOf(finding)] });
  const title = (at) => h("h3", null, titles[Math.min(at, titles.length - 1)]);
  const texts = finding.memories?.map(({ content }) => content);
  const marked = texts?.length === 2 ? sides(...texts) : texts;
  const memory = ({ id, scope, at }, place) =>
    h("a", linkTo({ id }), title(place), text(marked[place]), h("div.meta", null, scopeLabel(scope), when(at)));
  const name = (subject, place) =>
    h("div", null, title(place), text(subject), h("div.meta", null, counted(finding.counts[place])));
  return h(
    "section.finding",
    { "aria-labelledby": "finding" },
    h("header", null, h("h2", { id: "finding" }, question), h("span.hint", null, `${number(left)} left`)),
    h("div.sides", { "aria-live": "polite" }, finding.memories?.map(memory) ?? finding.subjects.map(name)),
    h(
      "div.actions",
      null,
      finding.verdicts.map((verdict) => keyed(verdict[0], verdicts[verdict], () => decide(finding, verdict))),
      keyed("s", "Skip", skip),
    ),
  );
}

function decide(finding, verdict) {
  const then = () => once("verdict", () => settle(finding, verdict));
  if (!FINAL[verdict]) return then();
  const body = () => h("p", null, FINAL[verdict]);
  ask({ title: "This cannot be undone", body, confirm: KINDS.credential.verdicts[verdict], danger: true, then });
}

async function settle(finding, verdict) {
  const { kind, subjects, memories } = finding;
  const { run } = await call("settle", { kind, subjects, verdict });
  // The memory that the verdict ended, whose other findings are then settled too.
  const ended = subjects[{ newer: 0, merge: 0, redact: 0, purge: 0, older: 1 }[verdict]];
  const settled = { name: nameOf(finding), ended };
  setReview({ done: [...state.review.done, settled] });
  const undo = () =>
    once("verdict", async () => {
      await call("undo_tidy", { run });
      setReview({ done: state.review.done.filter((each) => each !== settled) });
      toast("Undone.");
    });
  const about = quoted(memories?.at(verdict === "older" || verdict === "present" ? 0 : -1).content ?? subjects[0]);
  toast(`${KINDS[kind].verdicts[verdict]}: ${about}`, { undo: !FINAL[verdict] && undo });
}
