"""One change to many memories, and undoing it.

Every event of a bulk change has the same time. That time finds them all again, so an undo needs no list of ids, and
works on any copy of a server.
"""

from collections.abc import Sequence

from hanzo_recall.model import history, labels, times
from hanzo_recall.model.memory import Event, Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches, pages
from hanzo_recall.writing import undoing
from hanzo_recall.writing.editing import edit, may_change, within_limits

_ACTIONS = ("edit", "forget", "restore")


async def retag(store: Store, ids: Sequence[str], tags: Sequence[str], by: str, at: str, *, add: bool) -> int:
    def change(memory: Memory) -> Memory:
        old = memory.get("tags", [])
        new = list(dict.fromkeys([*old, *tags])) if add else [tag for tag in old if tag not in tags]
        return memory if new == old else within_limits(memory, history.revise(memory, {"tags": new}, "edit", by, at=at))

    # A limit is checked for all of them first, so that a refusal changes none.
    for some in batches(ids) if add else ():
        for record in await store.read(ids=some):
            change(unpack(record))
    return sum([len(await edit(store, some, change)) for some in batches(ids)])


async def undo(store: Store, at: str, by: str) -> int:
    """Take back what `by` did at that time. Whatever has been changed again since stays as it is."""

    def is_undone(_: str, event: Event) -> bool:
        return (event["at"], event.get("by", "")) == (at, by) and event["action"] in _ACTIONS

    then = Filter(without=(labels.PURGED,)).having(labels.periods(times.to_micros(at))[-1])
    ids = [record.id async for page in pages(store, then) for record in page if may_change(store, record)]
    return await undoing.undo(store, ids, is_undone, by)
