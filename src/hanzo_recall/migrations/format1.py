"""Format 1, in which a memory's `history` held the old value of each edited field, and nothing of who or of hiding."""

import json
from typing import Any

from hanzo_recall.model import history, labels, times
from hanzo_recall.model.kinds import kind_of_import
from hanzo_recall.model.memory import EDITABLE, ENDINGS, Action, Kind, Memory, without_unset

UNDO_NOTES = "shared/import-changes/"
"""Where a store keeps the way back from the changes that a format 1 import made."""


def upgrade(old: dict[str, Any]) -> Memory:
    """The same in every store, so that two upgraded copies merge. A memory in format 2 stays as it is."""
    if "events" in old or "purged" in old or "kind" in old:
        return without_unset(old)
    versions, updated_at, author = old.get("history", []), old.get("updated_at", ""), old.get("author", "")
    unknown = dict.fromkeys(("history", "updated_at", *ENDINGS, *(["author"] if versions else [])))
    memory = without_unset({**_earlier(old, 0), **unknown})
    # A document's thread follows its file, so the two agree only in the present version.
    memory = without_unset(
        {**memory, "kind": max(_kind(memory), _kind(without_unset(old)), key=lambda kind: kind != "note")}
    )
    if "saved_at" not in old and memory["created_at"] > (now := times.to_text(times.now())):
        memory["saved_at"] = now

    steps: list[tuple[str, Action, dict[str, Any]]] = []
    for version, after in zip(versions, _later_values(old), strict=True):
        # Following a document's front matter made a version and left `updated_at` alone.
        at = version["until"]
        steps.append((at, "edit", after | {"updated_at": at}) if at <= updated_at else (at, "import", after))
    last_edit = steps[-1] if steps else None
    others: list[tuple[str, Action, dict[str, Any]]] = []
    if updated_at and updated_at not in (step[0] for step in steps):
        others.append((updated_at, "import" if "source" in old else "restore", {"updated_at": updated_at}))
    if "superseded_at" in old:
        others.append((old["superseded_at"], "supersede", {name: old.get(name) for name in ENDINGS[:2]}))
    if "forgotten_at" in old:
        others.append((old["forgotten_at"], "forget", {"forgotten_at": old["forgotten_at"]}))
    for step in others:
        steps.insert(max((place + 1 for place, each in enumerate(steps) if each[0] <= step[0]), default=0), step)

    for step in steps:
        at, action, changes = step
        by = author if step is last_edit else ""
        memory = history.revise(
            memory, {**changes, "author": by or memory.get("author")}, action, by, at=at, always=True
        )
        if action == "restore" and (lifted := [name for name in ENDINGS if name not in old]):
            # Which ending it undid is not known, and an older copy may still have either.
            memory["events"][-1]["unset"] = lifted
    # A position belongs to the present thread, which the first version may not have had.
    return without_unset({**memory, "position": old.get("position")})


def undo_import(memory: Memory, step: list[Any]) -> Memory:
    """Take a memory back by a step that a format 1 import noted, unless it has changed since."""
    _, fingerprint, versions, fields = step
    old = without_unset(
        {**memory, "history": history.earlier_versions(memory), "events": None, "kind": None, "saved_at": None}
    )
    if labels.digest(json.dumps(old, sort_keys=True)) != fingerprint:
        return memory
    return upgrade(dict(without_unset({**_earlier(dict(old), versions), **fields})))


def _earlier(old: dict[str, Any], count: int) -> dict[str, Any]:
    """The memory as it was when it had this many earlier versions."""
    versions = old.get("history", [])
    fields = {**old, "history": versions[:count]}
    for version in reversed(versions[count:]):
        fields.update(version)
    return {**fields, "until": None}


def _later_values(old: dict[str, Any]) -> list[dict[str, Any]]:
    """For each earlier version, the values that the edit which ended it gave."""
    fields, values = dict(old), []
    for version in reversed(old.get("history", ())):
        values.append({name: fields.get(name) for name in EDITABLE if name in version})
        fields.update(version)
    return values[::-1]


def _kind(first: Memory) -> Kind:
    """The hook after a compaction saved its summary under this tag."""
    tags = first.get("tags", [])
    return "conversation" if tags == ["summary"] or ("summary" in tags and "thread" in first) else kind_of_import(first)
