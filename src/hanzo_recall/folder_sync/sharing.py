"""What a sync that is limited to scopes gives out of a memory, and what it takes in."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

from hanzo_recall.model import history, labels, merge, times, visibility
from hanzo_recall.model.memory import Event, Memory, marked_id, marker_id, without_unset
from hanzo_recall.model.packing import pack, unpack
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.model.scopes import Scopes
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches, pages
from hanzo_recall.writing.editing import edit
from hanzo_recall.writing.merging import merge_records
from hanzo_recall.writing.retiring import break_cycles

_LOCAL_PATH = re.compile(r"[/\\~]|\.\.|[A-Za-z]:[/\\]|[0-9a-f]{16}…")
_REFERENCES = ("links.", "superseded_by")


async def outgoing(store: Store, memories: Sequence[Memory], scopes: Scopes) -> list[Memory]:
    """The copies to give out of memories that are in the scopes."""
    moved_in = [memory["id"] for memory in memories if _shared_since(memory, scopes) is None]
    saved = {each["id"]: each for each in await edit(store, moved_in, lambda memory: _saved_whole(memory, scopes))}
    copies = []
    for memory in (saved.get(each["id"], each) for each in memories):
        # Otherwise another writer has changed it meanwhile, and the change feed brings it again.
        if (start := _shared_since(memory, scopes)) is not None:
            copies.append(history.rebuilt(memory, memory["events"][start:]) if start else memory)
    return await _restricted(store, copies, scopes)


async def linking_to_moved_in(store: Store, records: Sequence[Record], scopes: Scopes) -> set[str]:
    """The ids of the memories that link to one of these which came from another scope. Their lines lack that link."""
    memories = (unpack(record) for record in records if visibility.may_reveal(record))
    moved_in = [
        labels.link(memory["id"])
        for memory in memories
        if memory["scope"] in scopes and visibility.last_hidden(history.events_of(memory), scopes) is not None
    ]
    return (
        {record.id async for page in pages(store, Filter().having(*moved_in)) for record in page} if moved_in else set()
    )


async def take_in(store: Store, memories: Sequence[Memory], scopes: Scopes) -> int:
    """Merge others' memories, which have distinct ids and are in the scopes. Returns how many changed here."""
    offered = {memory["id"]: memory for memory in await _restricted(store, memories, scopes)}
    stored = await store.read(ids=[*offered, *map(marker_id, offered)]) if offered else []
    outside = {marked_id(each.id) or each.id for each in stored if not scopes.cover(each.labels.split())}
    known = offered.keys() & {record.id for record in stored}

    def merged(memory: Memory) -> Memory:
        if memory["scope"] not in scopes:
            return memory
        own, copy = history.events_of(memory), offered[memory["id"]]
        if (events := _combined(own, history.events_of(copy))) == own:
            return memory
        memory = history.rebuilt(memory, events[: len(own)])
        copy = without_unset({**copy, "source": memory.get("source")})
        return merge.merge(memory, history.rebuilt(copy, sorted(events, key=merge.rank)))

    changed = await edit(store, sorted(known), merged)
    await break_cycles(store, [memory["id"] for memory in changed if "superseded_by" in memory], scopes)
    new = (memory for memory in offered.values() if memory["id"] not in known and memory["id"] not in outside)
    added = [pack(history.rebuilt(memory, _combined([], history.events_of(memory)))) for memory in new]
    return len(changed) + await merge_records(store, added)


async def forget_purged(store: Store, markers: dict[str, Memory], scopes: Scopes) -> int:
    """Act on others' purges, whose markers are given by the id of the memory."""

    def forgotten(memory: Memory) -> Memory:
        marker = markers[memory["id"]]
        if memory["scope"] not in scopes or merge.survivor(memory, marker):
            return memory
        # Its id is never shared again, so the next save under its key must make a new memory.
        freed = {"key": None} if marker["purged"]["reason"] == "request" else {}
        forgotten_at = memory.get("forgotten_at", times.to_text(times.now()))
        return history.revise(memory, {"forgotten_at": forgotten_at, **freed}, "forget")

    return len(await edit(store, list(markers), forgotten))


def _combined(own: Sequence[Event], offered: Sequence[Event]) -> list[Event]:
    """Our events, and then the offered ones that are new.

    Copies of one event are known by their clock and time, since each may have had other ids left out of it.
    """
    events = list(own)
    places = {(event["clock"], event["at"]): place for place, event in enumerate(events)}
    for event in offered:
        if (place := places.setdefault((event["clock"], event["at"]), len(events))) == len(events):
            events.append(event)
        else:
            events[place] = _with_references(events[place], event)
    return events


def _with_references(event: Event, copy: Event) -> Event:
    """The event, with the links and the successor that only another copy of it names."""
    written, removed = event.get("set", {}), event.get("unset", [])
    missing = {cell for cell in history.touched(copy) if cell.startswith(_REFERENCES) and cell not in written}
    added = {cell: value for cell, value in copy.get("set", {}).items() if cell in missing}
    unset = [*removed, *(cell for cell in copy.get("unset", ()) if cell in missing and cell not in removed)]
    return history.with_cells(event, written | added, [c for c in unset if c not in added]) if missing else event


async def _restricted(store: Store, memories: Sequence[Memory], scopes: Scopes) -> list[Memory]:
    """Without local paths, and without any id or version from outside the scopes."""
    removed = {m["id"]: [cell for event in m.get("events", ()) for cell in event.get("unset", ())] for m in memories}
    named = {each for memory in memories for each in visibility.references(memory)}
    named.update(filter(None, (_linked_id(cell) for cells in removed.values() for cell in cells)))
    # An id that is not here yet is not hidden, since files arrive in any order.
    for some in batches([*named, *map(marker_id, named)]):
        named -= {marked_id(r.id) or r.id for r in await store.read(ids=some) if unpack(r)["scope"] not in scopes}
    copies = []
    for memory in memories:
        seen = [cell for cell in removed[memory["id"]] if not (target := _linked_id(cell)) or target in named]
        copies.append(visibility.restricted(_without_paths(memory), scopes, named, seen))
    return copies


def _linked_id(cell: str) -> str | None:
    return cell.removeprefix("links.").partition(" ")[0] if cell.startswith("links.") else None


def _without_paths(memory: Memory) -> Memory:
    """An import records its file in `source`, and names the thread after it. Only the file's own name stays."""
    if "source" not in memory:
        return memory
    events = []
    for event in history.events_of(memory):
        if _LOCAL_PATH.match(thread := event.get("set", {}).get("thread", "")):
            name = f"{labels.digest(thread)[:8]}/{PureWindowsPath(thread).name[-400:]}"
            events.append(history.with_cells(event, {**event["set"], "thread": name}, event.get("unset", [])))
        else:
            events.append(event)
    return history.rebuilt(without_unset({**memory, "source": None}), events)


def _shared_since(memory: Memory, scopes: Scopes) -> int | None:
    """The place of the first event that may be given out, or None if it was moved in and needs `_saved_whole`."""
    events = memory.get("events", [])
    if visibility.last_hidden(events, scopes) is None:
        return 0
    start = max(place for place, event in enumerate(events) if "scope" in event.get("set", ()))
    return start if events[start]["action"] == "save" and memory["scope"] in scopes else None


def _saved_whole(memory: Memory, scopes: Scopes) -> Memory:
    """Add an event that sets every field, so that the others can do without the events before it.

    The event is stored here too. If it were only in their copy, later merges could give them another result.
    """
    if memory["scope"] not in scopes or _shared_since(memory, scopes) is not None:
        return memory
    events, cells = history.events_of(memory), history.replay(history.events_of(memory))
    # If it was shared before, the others may still have fields that it has lost since.
    shared: set[str] = set()
    for _, fields in history.states(memory):
        # The name of an element, such as a tag, would tell what it was.
        shared.update(cell for cell in history.cells_of(fields) if "." not in cell or fields.get("scope", "") in scopes)
    saved = history.revise(memory, {"updated_at": memory.get("updated_at")}, "save", always=True)["events"][-1]
    saved["base"] = next(each["clock"] for each in reversed(events) if "content" in each.get("set", ()))
    return history.rebuilt(memory, [*events, history.with_cells(saved, cells, sorted(shared - cells.keys()))])
