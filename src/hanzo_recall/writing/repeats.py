"""What becomes of a stored memory when it is saved, or imported, again."""

from typing import Any

from hanzo_recall.model import history, times
from hanzo_recall.model.memory import EDITABLE, ENDINGS, Event, Memory
from hanzo_recall.model.merge import merge

_FROM_THE_SOURCE = ("save", "import")
_ADDED = ("tags", "links", "metadata", "pinned")


def repeated(memory: Memory, repeat: Memory, *, imported: bool, confirm: bool = False) -> Memory:
    """A repeat can add tags, links, metadata and a pin, or make the memory expire later. It removes nothing.

    An `imported` repeat does not put back a tag, link or value that someone has removed. `confirm` records
    even a repeat that adds nothing.
    """
    offered = history.cells_of({name: value for name, value in repeat.items() if name in _ADDED})
    ends = memory.get("expires_at"), repeat.get("expires_at")
    end = max(ends[0], ends[1]) if ends[0] and ends[1] else None
    if imported:
        past = [event.get("set", {}) for event in history.events_of(memory)]
        offered = {cell: value for cell, value in offered.items() if all(had.get(cell, ...) != value for had in past)}
        end = ends[0] if "expires_at" in edited_cells(memory) or any(h.get("expires_at") == end for h in past) else end
    joined = history.fields_of(history.cells_of(memory) | offered)
    changes = {name: joined.get(name) for name in _ADDED} | {"expires_at": end}
    if not imported and "kind" not in repeat:  # Saved on purpose, a captured or imported text becomes a note.
        changes["kind"] = None
    return history.revise(memory, changes, "import" if imported else "repeat", repeat.get("author", ""), always=confirm)


def saved_again(memory: Memory, new: Memory) -> Memory:
    """A save under a key that is in use. Tags, the pin, links and the date stay unless it gives them."""
    given = {name: new.get(name) for name in EDITABLE if name in new or name in ("metadata", "expires_at", "kind")}
    return history.revise(memory, given | dict.fromkeys(ENDINGS), "save", new.get("author", ""))


def following_source(memory: Memory, new: Memory) -> Memory:
    """Take over what changed at the source since it was last imported, if the source dates that change."""
    if not (changed_at := _last_change(new)):
        return memory
    last = history.rebuilt(memory, [each for each in history.events_of(memory) if each["action"] in _FROM_THE_SOURCE])
    if "content" not in last or changed_at <= _last_change(last):
        return memory
    changes = {name: new.get(name) for name in (*EDITABLE, *ENDINGS, "updated_at")}
    changes["created_at"] = new.get("created_at", last["created_at"])
    changed = history.revise(last, changes, "import", new.get("author", ""), clock=times.to_micros(changed_at))
    return merge(memory, changed)


def with_copy(memory: Memory, copy: Memory) -> Memory:
    """Merge a copy from an export.

    One with no edits in its history may have been edited in the file. Then it differs from the save that it claims
    to be, or has an `updated_at`, and the difference is merged as an edit.
    """
    first, *later = history.events_of(copy)
    saves = [event for event in history.events_of(memory) if event.get("version") == 1]
    if not saves or any(map(history.fields_changed, later)) or _editable(first) in map(_editable, saves):
        return merge(memory, copy)
    if "updated_at" in copy or first["at"] == saves[0]["at"]:
        at, changes = copy.get("updated_at", first["at"]), {name: copy.get(name) for name in (*EDITABLE, *ENDINGS)}
        clock = times.to_micros(at) if "updated_at" in copy else 0
        copy = history.revise(history.rebuilt(memory, saves[:1]), changes, at=at, clock=clock)
    return merge(memory, copy)


def edited_cells(memory: Memory) -> set[str]:
    """The cells that a person or an agent has changed."""
    events = memory.get("events", ())
    return {cell for event in events if event["action"] not in _FROM_THE_SOURCE for cell in history.touched(event)}


def _editable(save: Event) -> dict[str, Any]:
    return {name: value for name, value in history.fields_of(save.get("set", {})).items() if name in EDITABLE}


def _last_change(memory: Memory) -> str:
    return max(memory.get("updated_at", ""), memory.get("superseded_at", ""), memory.get("forgotten_at", ""))
