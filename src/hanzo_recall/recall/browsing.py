"""Recall with no query: newest first."""

from collections.abc import AsyncIterator

from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.selection import Selection

_LARGEST_PAGE = 2_000


async def pages(
    store: Store, where: Filter, size: int = _LARGEST_PAGE, before: tuple[int, str] | None = None
) -> AsyncIterator[list[Record]]:
    """Every record that passes, newest first, in pages that start at `size` and grow."""
    while page := await store.scan(where, size, before):
        yield page
        if len(page) < size:
            return
        before, size = (page[-1].created_at, page[-1].id), max(size, min(4 * size, _LARGEST_PAGE))


async def newest(store: Store, selection: Selection, count: int, before: tuple[int, str] | None) -> list[Memory]:
    found: list[Memory] = []
    async for page in pages(store, selection.where, count, before):
        found += filter(None, (selection.admit(unpack(record)) for record in page))
        if len(found) >= count:
            break
    return found[:count]
