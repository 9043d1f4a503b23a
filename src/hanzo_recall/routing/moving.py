"""Moving memories between two stores that share no transaction. A crash leaves two copies, and never none."""

from collections.abc import Sequence

from hanzo_recall.model.record import Record
from hanzo_recall.plugins.protocol import Store

ARRIVING = "is:arriving"
"""The label of the new copy while the old one still counts."""
MOVED = "is:moved"
"""The label of the old copy once it no longer does."""


def carries(record: Record, label: str) -> bool:
    return label in record.labels.split()


async def move(old: Store, new: Store, pairs: Sequence[tuple[Record, Record]]) -> set[str]:
    """Each pair is a record in `old` and its next revision. Returns the ids that another writer changed first.

    The revision check in `old` decides between rivals, though `old` is never sent the new text.
    """
    ids = [record.id for _, record in pairs]
    there = {each.id: each.revision for each in await new.read(ids=ids)}
    # Read second, so that what `there` shows is not the result of a rival's finished move.
    current = {each.id: each.revision for each in await old.read(ids=ids)}
    refused = {record.id for _, record in pairs if record.revision != current.get(record.id, -1) + 1}

    async def write(store: Store, records: list[Record], label: str) -> set[str]:
        kept = [_labelled(record, label) for record in records if record.id not in refused]
        return await store.write(kept) if kept else set()

    arrivals = [record._replace(revision=there.get(record.id, 0) + 1) for _, record in pairs]
    refused |= await write(new, arrivals, ARRIVING)
    refused |= await write(old, [_next(stored) for stored, _ in pairs], MOVED)
    # A refusal here means that the new copy has been edited already, which took the label off.
    await write(new, list(map(_next, arrivals)), "")
    if left := [each for each in ids if each not in refused]:
        await old.erase(left)
    return refused


def _next(record: Record) -> Record:
    return record._replace(revision=record.revision + 1)


def _labelled(record: Record, label: str) -> Record:
    return record._replace(
        labels=" ".join([*(each for each in record.labels.split() if each != ARRIVING), *label.split()])
    )
