"""Going through many records, a batch at a time."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import TypeVar

from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store

T = TypeVar("T")
Progress = Callable[[int, int], None]
"""Called with how much is done, and how much there is."""

_BATCH = 1_000
_LARGEST_PAGE = 2_000


def batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[at : at + _BATCH] for at in range(0, len(items), _BATCH)]


async def pages(
    store: Store,
    where: Filter,
    size: int = _LARGEST_PAGE,
    before: tuple[int, str] | None = None,
    largest: int = _LARGEST_PAGE,
) -> AsyncIterator[list[Record]]:
    """Every record that passes, newest first, in pages that start at `size` and grow to `largest`."""
    while page := await store.scan(where, size, before):
        yield page
        if len(page) < size:
            return
        before, size = (page[-1].created_at, page[-1].id), max(size, min(4 * size, largest))
