"""Changing stored memories, safely beside other writers."""

from collections.abc import Callable, Sequence

from hanzo_recall.errors import NotFound
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import pack, unpack
from hanzo_recall.model.record import Record, Vectors
from hanzo_recall.plugins.protocol import Store

BATCH = 1_000


def batches(ids: Sequence[str]) -> list[Sequence[str]]:
    return [ids[at : at + BATCH] for at in range(0, len(ids), BATCH)]


async def existing(store: Store, ids: Sequence[str]) -> list[Record]:
    """The records with these ids, all of them or an error."""
    records = await store.read(ids=ids) if ids else []
    if missing := sorted(set(ids).difference(record.id for record in records)):
        raise NotFound(f"No memory has the id {', '.join(missing[:5])}. Use recall to find ids.")
    return records


async def edit(
    store: Store, ids: Sequence[str], change: Callable[[Memory], Memory], vectors: Vectors | None = None
) -> list[Memory]:
    """Apply `change` to each memory, again if another writer came between, and return those it changed.

    `change` returns its argument to leave a memory alone. `vectors` are those of a new content.
    """
    changed: list[Memory] = []
    for pending in batches(ids):
        while pending:
            revised, records = [], []
            for record in await store.read(ids=pending):
                memory = unpack(record)
                if (new := change(memory)) is not memory:
                    kept = record.vectors if new["content"] == memory["content"] else vectors
                    revised.append(new)
                    records.append(pack(new, record.revision + 1, kept))
            refused = await store.write(records) if records else set()
            changed += (memory for memory in revised if memory["id"] not in refused)
            pending = list(refused)
    return changed
