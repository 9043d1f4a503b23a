"""Changing stored memories, safely beside other writers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pydantic_core import to_json

from hanzo_recall.errors import Conflict, Forbidden, InvalidInput, NotFound
from hanzo_recall.model import history, limits, merge
from hanzo_recall.model.memory import Memory, marked_id, without_unset
from hanzo_recall.model.packing import key_of, pack, unpack
from hanzo_recall.model.record import Record, Vectors
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches
from hanzo_recall.writing.threads import next_positions

Change = tuple[str, int, str]
"""A memory's id, and the clock and time of one of its events."""

_recorded: ContextVar[list[Change] | None] = ContextVar("recorded", default=None)


@contextmanager
def recording() -> Iterator[list[Change]]:
    """Gathers each change that `edit` makes meanwhile."""
    events: list[Change] = []
    token = _recorded.set(events)
    try:
        yield events
    finally:
        _recorded.reset(token)


def may_change(store: Store, record: Record) -> bool:
    try:
        store.check_writable([record])
    except Forbidden:
        return False
    return True


async def writable(store: Store, ids: Sequence[str]) -> list[str]:
    """Those of the memories that still exist and that the caller may change, in the order of their threads."""
    found: list[tuple[int, str]] = []
    for some in batches(ids):
        records = await store.read(ids=some)
        found += ((each.slot, each.id) for each in records if not marked_id(each.id) and may_change(store, each))
    return [memory_id for _, memory_id in sorted(found)]


async def existing(store: Store, ids: Sequence[str]) -> list[Record]:
    """The records of the memories with these ids, all of them or an error."""
    records = [record for record in await store.read(ids=ids) if not marked_id(record.id)] if ids else []
    if missing := sorted(set(ids).difference(record.id for record in records)):
        raise NotFound(f"No memory has the id {', '.join(missing[:5])}. Use recall to find ids.")
    return records


async def edit(store: Store, ids: Sequence[str], change: Callable[[Memory], Memory]) -> list[Memory]:
    """Read the memories with these ids, a batch at a time, and `edit_records`."""
    return [each for some in batches(ids) for each in await edit_records(store, await store.read(ids=some), change)]


async def edit_records(
    store: Store, records: Sequence[Record], change: Callable[[Memory], Memory], vectors: Vectors | None = None
) -> list[Memory]:
    """Apply `change` to each memory, again if another writer came between, and return those it changed.

    `change` returns its argument to leave a memory alone. `vectors` are those of a new content.
    """
    changed: list[Memory] = []
    while records:
        revised, writes = [], []
        for record in records:
            memory = unpack(record)
            if (new := change(memory)) is not memory:
                kept = record.vectors if new["content"] == memory["content"] else vectors
                revised.append(new)
                writes.append(pack(new, record.revision + 1, kept))
        refused = await store.write(writes) if writes else set()
        changed += (written := [memory for memory in revised if memory["id"] not in refused])
        if (recorded := _recorded.get()) is not None:
            last = {memory["id"]: history.events_of(memory)[-1] for memory in written}
            recorded += ((memory_id, event["clock"], event["at"]) for memory_id, event in last.items())
        records = await store.read(ids=list(refused)) if refused else []
    return changed


async def update(
    store: Store,
    before: Memory,
    changes: Mapping[str, Any],
    by: str = "",
    *,
    vectors: Vectors | None = None,
    if_version: int | None = None,
    stored: Record | None = None,
) -> Memory:
    """Replace fields of one memory, and return it as it then is. Giving its `stored` record saves a read."""
    moved = without_unset({**before, **changes})
    if "key" in moved and moved["scope"] != before["scope"] and await store.read(keys=[key_of(moved)]):
        raise InvalidInput(f"{moved['scope']} already has a memory with the key {moved['key']!r}. Purge one of them.")
    if "thread" in moved and (place := (moved["scope"], moved["thread"])) != (before["scope"], before.get("thread")):
        changes = {**changes, "position": (await next_positions(store, [place]))[place]}

    def change(memory: Memory) -> Memory:
        if if_version not in (None, version := history.version_of(memory)):
            raise Conflict(
                f"Memory {memory['id']} is at version {version}, not {if_version}, so it was left as it is. It says:"
                f" {memory['content'][:300]!r}. If the change still applies, repeat it with that version.",
                history.presented(memory),
            )
        # After a merge of two texts, giving the present one again is a choice.
        chosen = "content" in changes and bool(merge.conflicts(memory))
        return within_limits(memory, history.revise(memory, changes, "edit", by, always=chosen))

    changed = await edit_records(store, [stored] if stored else await store.read(ids=[before["id"]]), change, vectors)
    return changed[0] if changed else unpack((await existing(store, [before["id"]]))[0])


def within_limits(old: Memory, new: Memory) -> Memory:
    """Refuse a change that grows a memory past a limit. A merge may have left it past one, and then it can shrink."""
    for (name, limit), size in _sizes(new).items() if new is not old else ():
        if size > limit and size > _sizes(old)[name, limit]:
            raise InvalidInput(
                f"Memory {new['id']} would have over {limit:,} {name}. Save a new memory that supersedes it."
            )
    return new


def _sizes(memory: Memory) -> dict[tuple[str, int], int]:
    """By what is counted and its limit."""
    # A keyed memory drops its oldest versions, so its history needs no limit.
    keyed = "key" in memory
    return {
        ("earlier versions", limits.VERSIONS): 0 if keyed else len(memory.get("events", ())) - 1,
        ("bytes, with its history", limits.MEMORY_BYTES): 0 if keyed else len(to_json(memory)),
        ("tags", limits.TAGS): len(memory.get("tags", ())),
        ("links", limits.LINKS): len(memory.get("links", ())),
        ("bytes of metadata", limits.METADATA_BYTES): len(to_json(memory.get("metadata", {}))),
    }
