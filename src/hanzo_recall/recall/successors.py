"""Following superseded memories to the ones that replaced them, and back.

A successor stores none of its predecessors' words: those would show to a reader who may not see them, and would
outlive a purge. A search matches the predecessors themselves, under the reader's filter.
"""

from collections import defaultdict
from collections.abc import Sequence

from hanzo_recall.model import labels
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.selection import Selection

_LONGEST_CHAIN = 100
_MOST_REFERRERS = 20


def with_superseded(where: Filter) -> Filter:
    """A filter that also passes superseded and expired memories."""
    return where._replace(live_at=None).lacking(labels.FORGOTTEN, labels.PURGED)


async def follow(store: Store, selection: Selection, ids: Sequence[str]) -> dict[str, tuple[Memory, Record]]:
    """Maps each superseded memory's id to the memory and its present successor, if the selection has both."""
    where, found = with_superseded(selection.where), dict[str, tuple[Memory, Record]]()
    waiting = defaultdict[str, list[Memory]](list)
    for memory in map(unpack, filter(where.passes, await store.read(ids=ids))):
        if "superseded_by" in memory:
            waiting[memory["superseded_by"]].append(memory)
    for _ in range(_LONGEST_CHAIN):
        if not waiting:
            break
        reached, waiting = waiting, defaultdict(list)
        for record in await store.read(ids=list(reached)):
            successor = unpack(record)
            if "superseded_by" in successor:
                waiting[successor["superseded_by"]] += reached[record.id]
            elif selection.where.passes(record) and selection.admit(successor):
                found |= {memory["id"]: (memory, record) for memory in reached[record.id]}
    return found


async def newest_superseded(store: Store, selection: Selection, count: int) -> list[tuple[Memory, Memory]]:
    """The newest superseded memories, each with its present successor."""
    records = await store.scan(with_superseded(selection.where).having(labels.SUPERSEDED), count)
    followed = await follow(store, selection, [record.id for record in records]) if records else {}
    pairs = filter(None, (followed.get(record.id) for record in records))
    return [(memory, unpack(successor)) for memory, successor in pairs if selection.admit(memory)]


async def predecessors(store: Store, selection: Selection, memory_id: str) -> list[Memory]:
    """The memories that this one superseded directly, newest first."""
    where = with_superseded(selection.where).having(labels.link(memory_id)).having(labels.SUPERSEDED)
    referrers = map(unpack, await store.scan(where, _MOST_REFERRERS))
    return [memory for memory in referrers if memory.get("superseded_by") == memory_id and selection.admit(memory)]
