"""A memory's history: a log of events, of which its present fields are the result.

An event sets and unsets cells. A cell is the smallest part that can change by itself: a field such as `content`,
or one element of a collection, such as `tags.urgent` or `metadata.size`. For each cell, the last event wins.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from hanzo_recall.model import labels, limits, times
from hanzo_recall.model.memory import EDITABLE, ENDINGS, Action, Event, Memory, kind_of, without_unset

Cells = dict[str, Any]

UNVERSIONED = ("position", "source")
"""Bookkeeping, which changes without an event."""

GROWING = ("save", "edit", "repeat", "import")
"""The actions by which a caller adds to what is stored."""

_SCALARS = (
    *("content", "scope", "created_at", "updated_at", "kind", "key", "thread", "expires_at", "pinned", "author"),
    *ENDINGS,
)
# The cell `order.tags` names the cells of the tags in their order, if that is not the order in which they were added.
ORDER = "order."
_LISTS = ("tags", "links")
_UPDATES = ("save", "edit", "repeat", "restore")


def cells_of(fields: Mapping[str, Any]) -> Cells:
    cells = {name: fields[name] for name in _SCALARS if name in fields}
    for tag in fields.get("tags", ()):
        cells[f"tags.{tag}"] = True
    for key, value in fields.get("metadata", {}).items():
        cells[f"metadata.{key}"] = value
    for link in fields.get("links", ()):
        cells[f"links.{link['id']} {link['type']}"] = link
    return cells


def fields_of(cells: Cells) -> dict[str, Any]:
    fields = {name: cells[name] for name in _SCALARS if name in cells}
    if len(fields) < len(cells):
        fields["tags"] = [name.removeprefix("tags.") for name in _elements(cells, "tags")]
        fields["links"] = [cells[name] for name in _elements(cells, "links")]
        fields["metadata"] = {name.removeprefix("metadata."): cells[name] for name in _elements(cells, "metadata")}
    return cast(dict[str, Any], without_unset(fields))


def touched(event: Event) -> list[str]:
    """The cells that it set or unset."""
    return [*event.get("set", ()), *event.get("unset", ())]


def fields_changed(event: Event) -> list[str]:
    """The editable fields that it touched."""
    names = {cell.removeprefix(ORDER).partition(".")[0] for cell in touched(event)}
    return [name for name in EDITABLE if name in names]


def events_of(memory: Memory) -> list[Event]:
    if "events" in memory:
        return memory["events"]
    at = memory.get("saved_at", memory["created_at"])
    # A first save has the clock 0, so that in a merge it never overrides an edit made to another copy. A save under
    # a key has its real time, since the last save under a key is meant to win.
    clock = max(times.to_micros(min(at, memory["created_at"])), 0) if "key" in memory else 0
    return [_event("save", at, clock, 1, memory.get("author", ""), cells_of(memory), [])]


def version_of(memory: Memory) -> int:
    """1 when new, and higher after each change, including a change that a merge brings in."""
    version = 0
    for number in sorted([event["version"] for event in memory.get("events", ()) if "version" in event]):
        version = max(version + 1, number)
    return version or 1


def last_writer(memory: Memory) -> str:
    """The token that last added to it, if a token did."""
    if "events" not in memory:
        return memory.get("author", "")
    return next((event.get("by", "") for event in reversed(memory["events"]) if event["action"] in GROWING), "")


def presented(memory: Memory) -> dict[str, Any]:
    """Its present fields as callers see them, with its kind and version."""
    fields = {name: value for name, value in memory.items() if name not in ("position", "events", "saved_at")}
    return {"id": memory["id"], **fields, "kind": kind_of(memory), "version": version_of(memory)}


def digest_of(event: Event) -> str:
    """Equal in every copy of one event."""
    return event.get("digest") or labels.digest(json.dumps(event, sort_keys=True))


def replay(events: Iterable[Event]) -> Cells:
    cells: Cells = {}
    for event in events:
        _apply(cells, event)
    return cells


def rebuilt(memory: Memory, events: Sequence[Event]) -> Memory:
    """The memory that these events give, with the id and the bookkeeping of `memory`."""
    cells = replay(events)
    if "key" in cells and len(events) > limits.KEYED_VERSIONS:
        cells = replay(events := _trimmed(events))
    events, fields = list(events), fields_of(cells)
    kept = ("id", *UNVERSIONED) if "thread" in fields else ("id", "source")
    result = without_unset({**{name: memory.get(name) for name in kept}, **fields})
    if len(events) == 1:
        at = events[0]["at"]
        if events_of(plain := without_unset({**result, "saved_at": at != result["created_at"] and at})) == events:
            return plain
    result["events"] = events
    return result


def revise(
    memory: Memory,
    changes: Mapping[str, Any],
    action: Action = "edit",
    by: str = "",
    *,
    at: str | None = None,
    clock: int | None = None,
    always: bool = False,
) -> Memory:
    """Change fields, with one more event. Returns `memory` itself if nothing differs, unless `always`.

    `at` and `clock` are for a change that was not made here and now.
    """
    wanted, events = without_unset({**memory, **changes}), events_of(memory)
    old, new = cells_of(memory), cells_of(wanted)
    written = {name: value for name, value in new.items() if name not in old or not _same(old[name], value)}
    if always and "content" in changes:
        written["content"] = new["content"]
    removed = [name for name in old if name not in new]
    for name in changes.keys() & _LISTS:
        order = _elements(new, name)
        if len(order) > 1 and order != [cell for cell in _elements(replay(events) | written, name) if cell in new]:
            written[ORDER + name] = order
    if not (written or removed or always):
        return memory if wanted == memory else wanted
    at = at or times.to_text(times.now())
    if action in _UPDATES and "updated_at" not in changes:
        written["updated_at"] = at
    if "author" not in changes and ("content" in written or action == "repeat"):
        written |= {"author": by} if by else {}
        removed += ["author"] if not by and "author" in old else []
    clock = max(times.to_micros(at) if clock is None else clock, events[-1]["clock"] + 1)
    event = _event(action, at, clock, 0 if action == "unlink" else version_of(memory) + 1, by, written, removed)
    if "content" in written:
        event["base"] = next(each["clock"] for each in reversed(events) if "content" in each.get("set", ()))
    return rebuilt(wanted, [*events, event])


def rewind(memory: Memory, moment: str) -> Memory | None:
    """The memory as it stood at `moment`, or None if it was not live then."""
    if memory["created_at"] > moment or "purged" in memory:
        return None
    if events := memory.get("events"):
        # A backdated memory counts from its date, and so does the superseding of the one that it replaced.
        past = [
            event
            for place, event in enumerate(events)
            if min(event["at"], event.get("set", {}).get("superseded_at", "~")) <= moment
            or (place == 0 and event.get("version") == 1)
        ]
        if not replay(past).keys() >= {"content", "scope", "created_at"}:
            return None
        memory = memory if len(past) == len(events) else rebuilt(memory, past)
    ends = memory.get("expires_at"), memory.get("superseded_at"), memory.get("forgotten_at")
    return None if any(end and end <= moment for end in ends) else memory


def states(memory: Memory) -> Iterator[tuple[Event, dict[str, Any]]]:
    """Each change that is known in full, oldest first, with the fields as it left them."""
    cells: Cells = {}
    for event in events_of(memory):
        _apply(cells, event)
        if "digest" not in event and "content" in cells:
            yield event, fields_of(cells)


def earlier_versions(memory: Memory) -> list[dict[str, Any]]:
    """For each edit, oldest first: `until`, and the old value of each field that changed then."""
    versions, before = [], dict[str, Any]()
    for event, after in states(memory) if "events" in memory else ():
        if before and "version" in event:
            old = {name: before.get(name) for name in EDITABLE if before.get(name) != after.get(name)}
            versions += [{"until": event["at"], **old}] if old else []
        before = after
    return versions


def stored_values(memory: Memory) -> list[object]:
    """The fields of all its versions, and its source: everything in which a credential could be."""
    if "events" not in memory:
        return [memory]
    return [*(fields_of(event.get("set", {})) for event in memory["events"]), memory.get("source")]


def with_cells(event: Event, written: Cells, removed: list[str]) -> Event:
    """The same event, changing these cells in place of its own."""
    kept = {name: value for name, value in event.items() if name not in ("set", "unset")}
    return cast(Event, kept | ({"set": written} if written else {}) | ({"unset": removed} if removed else {}))


def _event(action: Action, at: str, clock: int, version: int, by: str, written: Cells, removed: list[str]) -> Event:
    optional = {"version": version, "by": by, "set": written, "unset": removed}
    return cast(Event, {"action": action, "at": at, "clock": clock} | {k: v for k, v in optional.items() if v})


def _apply(cells: Cells, event: Event) -> None:
    for name, value in event.get("set", {}).items():
        if name.startswith(_LISTS):
            # An element takes its place from the last event that set it, which trimming keeps.
            cells.pop(name, None)
        cells[name] = value
    for name in event.get("unset", ()):
        cells.pop(name, None)


def _elements(cells: Cells, collection: str) -> list[str]:
    """The names of the cells of a collection, in their order."""
    prefix = f"{collection}."
    names = [name for name in cells if name.startswith(prefix)]
    if order := cells.get(ORDER + collection):
        places = {name: place for place, name in enumerate(order)}
        names.sort(key=lambda name: places.get(name, len(places)))
    return names


def _same(one: Any, other: Any) -> bool:
    """Python takes 1 for True, and JSON does not."""
    if one is other or isinstance(one, str):
        return bool(one == other)
    return bool(one == other) and json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _trimmed(events: Sequence[Event]) -> list[Event]:
    """The last events whole, and of the older ones only the cells that nothing has replaced."""
    old, kept = events[: -limits.KEYED_VERSIONS], list(events[-limits.KEYED_VERSIONS :])
    replaced = {cell for event in kept for cell in touched(event)}
    for event in reversed(old):
        written = {cell: value for cell, value in event.get("set", {}).items() if cell not in replaced}
        removed = [cell for cell in event.get("unset", ()) if cell not in replaced]
        if written or removed:
            kept.insert(0, {**with_cells(event, written, removed), "digest": digest_of(event)})
            replaced.update(touched(event))
    return kept
