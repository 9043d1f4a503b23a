"""Recall with no query: newest first."""

from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import pages
from hanzo_recall.recall.selection import Selection


async def newest(store: Store, selection: Selection, count: int, before: tuple[int, str] | None) -> list[Memory]:
    found: list[Memory] = []
    async for page in pages(store, selection.where, count, before):
        found += filter(None, (selection.admit(unpack(record)) for record in page))
        if len(found) >= count:
            break
    return found[:count]
