"""One change to many memories, and undoing it.

Every event of a bulk change has the same time. That time finds them all again, so an undo needs no list of ids, and
works on any copy of a server.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from hanzo_recall.model import history, labels, times
from hanzo_recall.model.memory import Action, Memory, marked_id
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches, pages
from hanzo_recall.writing import moving
from hanzo_recall.writing.editing import edit, may_change, within_limits

_ACTIONS = ("edit", "forget", "restore")


async def writable(store: Store, ids: Sequence[str]) -> list[str]:
    """Those of the memories that still exist and that the caller may change, in the order of their threads."""
    found: list[tuple[int, str]] = []
    for some in batches(ids):
        found += ((each.slot, each.id) for each in _writable(store, await store.read(ids=some)))
    return [memory_id for _, memory_id in sorted(found)]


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
    now, count = times.to_text(times.now()), 0
    moves = defaultdict[str, list[tuple[int, str]]](list)
    async for page in pages(store, Filter().having(labels.periods(times.to_micros(at))[-1])):
        records = _writable(store, page)
        for record in records:
            if scope := _earlier_cells(unpack(record), at, by).get("scope"):
                moves[scope].append((record.slot, record.id))
        count += len(await edit(store, [record.id for record in records], partial(_reverted, at=at, by=by, now=now)))
    for scope, moved in moves.items():
        for some in batches([memory_id for _, memory_id in sorted(moved)]):
            count += len(await moving.move(store, some, scope, by, at=now))
    return count


def _reverted(memory: Memory, at: str, by: str, now: str) -> Memory:
    """All but a move, which also needs a place in a thread."""
    earlier, present = _earlier_cells(memory, at, by), history.cells_of(memory)
    earlier.pop("scope", None)
    fields = history.fields_of({cell: value for cell, value in (present | earlier).items() if value is not None})
    changes = {name: fields.get(name) for name in {cell.partition(".")[0] for cell in earlier}}
    action: Action = "supersede" if changes.get("superseded_at") else "edit"
    if "forgotten_at" in changes:
        action = "forget" if changes["forgotten_at"] else "restore"
    return history.revise(memory, changes, action, by, at=now) if changes else memory


def _earlier_cells(memory: Memory, at: str, by: str) -> history.Cells:
    """The cells that this change was the last to touch, each with the value from before it, or None."""
    events = history.events_of(memory)
    for place, event in enumerate(events):
        if (event["at"], event.get("by", "")) == (at, by) and event["action"] in _ACTIONS:
            before = history.replay(events[:place])
            since = {cell for later in events[place + 1 :] for cell in history.touched(later)}
            cells = set(history.touched(event)) - since - {"updated_at"}
            return {cell: before.get(cell) for cell in cells if not cell.startswith(history.ORDER)}
    return {}


def _writable(store: Store, records: Sequence[Record]) -> list[Record]:
    return [record for record in records if not marked_id(record.id) and may_change(store, record)]
