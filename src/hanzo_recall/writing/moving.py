"""Moving many memories to another scope, each by an ordinary edit."""

from collections.abc import Sequence

from hanzo_recall.model import history
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import key_of, unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.notices import notice
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches, pages
from hanzo_recall.writing.editing import edit
from hanzo_recall.writing.threads import next_positions


async def move_all(store: Store, where: Filter, scope: str, by: str) -> int:
    """Move the memories that pass the filter, and return how many moved."""
    found: list[tuple[int, str]] = []
    async for page in pages(store, where):
        store.check_writable(page)
        found += ((record.slot, record.id) for record in page)
    # Slots follow the order within each thread, so a move that is interrupted and repeated keeps that order.
    ids = [memory_id for _, memory_id in sorted(found)]
    return sum([len(await move(store, some, scope, by)) for some in batches(ids)])


async def move(store: Store, ids: Sequence[str], scope: str, by: str, *, at: str | None = None) -> list[Memory]:
    """Move one batch, and return those that moved. Each joins the end of its thread there, in the order of `ids`."""
    stored = {record.id: unpack(record) for record in await store.read(ids=ids)} if ids else {}
    elsewhere = [stored[each] for each in ids if each in stored and stored[each]["scope"] != scope]
    memories = await _without_key_conflicts(store, elsewhere, scope)
    ends = await next_positions(store, {(scope, memory["thread"]) for memory in memories if "thread" in memory})
    positions = {}
    for memory in memories:
        if "thread" in memory:
            positions[memory["id"]] = ends[scope, memory["thread"]]
            ends[scope, memory["thread"]] += 1

    def change(memory: Memory) -> Memory:
        if memory["scope"] != stored[memory["id"]]["scope"]:
            return memory  # Another writer has moved it meanwhile.
        return history.revise(memory, {"scope": scope, "position": positions.get(memory["id"])}, "edit", by, at=at)

    return await edit(store, [memory["id"] for memory in memories], change)


async def _without_key_conflicts(store: Store, memories: Sequence[Memory], scope: str) -> list[Memory]:
    """A key is unique in its scope, so a memory whose key is in use there is left where it is."""
    keys = {memory["id"]: key_of({**memory, "scope": scope}) for memory in memories if "key" in memory}
    used = {record.key for record in await store.read(keys=list(keys.values()))} if keys else set()
    movable, left = [], []
    for memory in memories:
        if (key := keys.get(memory["id"])) in used:
            left.append(f"{memory['key']!r} (id {memory['id']})")
            continue
        movable.append(memory)
        if key:
            used.add(key)
    if left:
        notice(
            f"{len(left):,} did not move, because {scope} already has their keys: {', '.join(left[:10])}."
            " Purge one memory of each pair, and move again."
        )
    return movable
