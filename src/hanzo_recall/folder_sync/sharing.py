"""What a sync that is limited to scopes gives out of a memory, and what it takes in."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

from hanzo_recall.model import history, labels, merge, times, visibility
from hanzo_recall.model.memory import Memory, marked_id, marker_id, tidy
from hanzo_recall.model.packing import pack, unpack
from hanzo_recall.model.scopes import Scopes
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches
from hanzo_recall.writing.editing import edit
from hanzo_recall.writing.merging import merge_records
from hanzo_recall.writing.retiring import break_cycles

_LOCAL_PATH = re.compile(r"[/\\~]|\.\.|[A-Za-z]:[/\\]|[0-9a-f]{16}…")


async def outgoing(store: Store, memories: Sequence[Memory], scopes: Scopes) -> list[Memory]:
    """The copies to give out of memories that are in the scopes."""
    moved_in = [memory["id"] for memory in memories if _shared_since(memory, scopes) is None]
    saved = {each["id"]: each for each in await edit(store, moved_in, lambda memory: _saved_whole(memory, scopes))}
    copies = []
    for memory in (saved.get(each["id"], each) for each in memories):
        # Otherwise another writer has changed it meanwhile, and the change feed brings it again.
        if (start := _shared_since(memory, scopes)) is not None:
            copies.append(history.rebuilt(memory, memory["events"][start:]) if start else memory)
    return await _redacted(store, copies, scopes)


async def take_in(store: Store, memories: Sequence[Memory], scopes: Scopes) -> int:
    """Merge others' memories, which have distinct ids and are in the scopes. Returns how many changed here."""
    offered = {memory["id"]: memory for memory in await _redacted(store, memories, scopes)}
    stored = await store.read(ids=[*offered, *map(marker_id, offered)]) if offered else []
    outside = {marked_id(each.id) or each.id for each in stored if not scopes.cover(each.labels.split())}
    known = offered.keys() & {record.id for record in stored}

    def merged(memory: Memory) -> Memory:
        if memory["scope"] not in scopes:
            return memory
        # An event of ours may come back redacted, and then has another digest.
        own, copy = history.events_of(memory), offered[memory["id"]]
        moments = {(event["clock"], event["at"]) for event in own}
        new = [event for event in history.events_of(copy) if (event["clock"], event["at"]) not in moments]
        if not new:
            return memory
        copy = tidy({**copy, "source": memory.get("source")})
        return merge.merge(memory, history.rebuilt(copy, sorted([*own, *new], key=merge.rank)))

    changed = await edit(store, sorted(known), merged)
    await break_cycles(store, [memory["id"] for memory in changed if "superseded_by" in memory], scopes)
    added = [pack(memory) for memory in offered.values() if memory["id"] not in known and memory["id"] not in outside]
    return len(changed) + await merge_records(store, added)


async def forget_purged(store: Store, markers: dict[str, Memory], scopes: Scopes) -> int:
    """Act on others' purges, whose markers are given by the id of the memory."""

    def forgotten(memory: Memory) -> Memory:
        if memory["scope"] not in scopes or "forgotten_at" in memory or merge.survivor(memory, markers[memory["id"]]):
            return memory
        return history.revise(memory, {"forgotten_at": times.to_text(times.now())}, "forget")

    return len(await edit(store, list(markers), forgotten))


async def _redacted(store: Store, memories: Sequence[Memory], scopes: Scopes) -> list[Memory]:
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
        copies.append(visibility.redact(_without_paths(memory), scopes, named, seen))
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
    return history.rebuilt(tidy({**memory, "source": None}), events)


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
