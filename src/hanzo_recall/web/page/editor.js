// The form that writes or edits a memory, and the choice that it offers when someone else got there first.

import { button, icon, notice, text } from "./controls.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { draftOf, formValues, isDirty, setDraft } from "./drafts.js";
import { capital, when } from "./format.js";
import { go } from "./place.js";
import { allTags, clashes, isSaving, rebased, restoreAndSave, save, saveAsNew } from "./saving.js";
import { mayWrite, scopePicker } from "./scopes.js";
import { state, toast, update } from "./state.js";

const focus = (element) => element.focus();

function blank() {
  const { scope } = state.place;
  return draftOf({ scope: scope && mayWrite(scope) ? scope : state.account.private });
}

function discard(id, draft) {
  if (id === "new") go({ id: "" }, { replace: true });
  setDraft(id, null);
  update({ unsaved: {} });
  function undo() {
    update({ toast: null });
    go({ id });
    setDraft(id, draft);
  }
  if (isDirty(draft)) toast("Discarded your draft.", { undo });
}

export function editor(id) {
  const draft = state.drafts[id] ?? blank();
  if (state.unsaved.conflict) return conflict(id, draft, state.unsaved.conflict);
  const { values } = draft;
  const busy = isSaving(id);
  const change = (changes) => busy || setDraft(id, { ...draft, values: { ...values, ...changes } });
  const field = (label, name, element, props) => [
    h("label", { for: `edit-${name}` }, label),
    h(element, {
      id: `edit-${name}`,
      value: values[name],
      readonly: busy,
      oninput: ({ target }) => change({ [name]: target.value }),
      ...props,
    }),
  ];

  function onsubmit(event) {
    event.preventDefault();
    if (id === "new" || isDirty(draft)) save(id, draft);
    else discard(id, draft);
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
    // With something typed, Esc goes on to close the panel, and the draft is kept.
    else if (event.key === "Escape" && !isDirty(draft)) discard(id, draft);
    else return;
    event.preventDefault();
  }

  return h(
    "form.editor",
    { onsubmit, onkeydown },
    field("Content", "content", "textarea", { rows: 8, required: "", dir: "auto", mount: focus }),
    scopePicker("edit-scope", values, change),
    tagsField(values, change),
    field("Expires", "expires_at", "input", { type: "datetime-local", max: "9999-12-30T00:00" }),
    field("Metadata", "metadata", "textarea.json", {
      rows: 3,
      placeholder: '{"ticket": "OPS-12"}',
      spellcheck: "false",
    }),
    h(
      "footer",
      null,
      h("p.problem", { role: "alert" }, state.unsaved.problem),
      h(
        "div.actions",
        null,
        h("button.primary", { "aria-disabled": busy && "true" }, busy ? "Saving…" : "Save"),
        button(null, "Cancel", () => discard(id, draft)),
      ),
    ),
  );
}

/** Each tag is a chip, so one that holds a comma is never split. Only newly typed text is. */
function tagsField(values, change) {
  const chip = (tag) =>
    h(
      "button.tag",
      {
        key: tag,
        type: "button",
        "aria-label": `Remove the tag ${tag}`,
        onclick: () => change({ tags: values.tags.filter((each) => each !== tag) }),
      },
      h("bdi", null, tag),
      icon("close"),
    );
  function onkeydown(event) {
    if (event.key !== "Enter" || event.ctrlKey || event.metaKey || !values.typedTag) return;
    event.preventDefault();
    change({ tags: allTags(values), typedTag: "" });
  }
  const oninput = ({ target }) => change({ typedTag: target.value });
  return [
    h("label", { for: "edit-tags" }, "Tags"),
    h("div.chips", null, values.tags.map(chip)),
    h("input", { id: "edit-tags", value: values.typedTag, placeholder: "deploy, decision", oninput, onkeydown }),
  ];
}

function conflict(id, draft, present) {
  const names = present.state === "live" ? clashes(draft, present) : ["content"];
  // The change that is in the way, which need not be the last one.
  const ending = { superseded: "supersede", forgotten: "forget" }[present.state];
  const last = present.steps?.findLast(({ action, before }) =>
    ending ? action === ending : names.some((name) => name in before),
  );
  const who = last && [last.by && [" by ", h("bdi", null, last.by)], ", ", when(last.at)];
  const successor = present.related?.find(({ type }) => type === "superseded by");
  const restoring = ["Restore it with mine", () => restoreAndSave(id, draft)];
  // For each state of the memory: what happened, and the way to keep the draft.
  const [happened, [label, keepMine]] = {
    live: [
      ["changed", who],
      ["Save mine", () => save(id, rebased(draft, present))],
    ],
    superseded: [
      ["superseded", who],
      ["Replace theirs with mine", () => saveAsNew(id, draft, { supersedes: [id] })],
    ],
    forgotten: [["forgotten", who], restoring],
    expired: ["ended by its expiry", restoring],
    gone: ["erased, or moved out of your reach", ["Save mine as new", () => saveAsNew(id, draft)]],
  }[present.state];
  const theirs = present.state === "gone" ? {} : formValues({ ...present, ...successor });
  const side = (title, values) =>
    h(
      "section",
      { "aria-label": title },
      h("h3", null, title),
      names.map((name) =>
        text([name !== "content" && h("b", null, `${capital(name.replace("_at", ""))}: `), values[name] || "none"]),
      ),
    );
  function keepEditing() {
    if (present.state === "live") setDraft(id, rebased(draft, present));
    update({ unsaved: {} });
  }
  return h(
    "div.conflict",
    { role: "group", "aria-label": "Not saved yet", tabindex: -1, mount: focus },
    notice("Not saved yet. While you were editing, this memory was ", happened, "."),
    h(
      "div.actions",
      null,
      button(null, label, keepMine, { kind: "primary" }),
      button(null, "Discard mine", () => discard(id, draft)),
      button(null, "Keep editing", keepEditing),
    ),
    theirs.content && side(successor ? "Its replacement" : "Theirs", theirs),
    side("Yours", draft.values),
    theirs.content &&
      names.includes("content") && [h("h3", null, "From theirs to yours"), diff(theirs.content, draft.values.content)],
  );
}
