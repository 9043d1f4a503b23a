"""Counting the changes that a mirror lacks. A change feed can only be counted by reading it."""

import asyncio
from contextlib import aclosing
from itertools import dropwhile
from time import monotonic

from hanzo_recall.model.record import Changes
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.routing.reconcile import change_pages

COUNT_SECONDS = 3
RECOUNTED = 10_000
"""A lag up to this is counted again in full each time, and is exact. A longer one is right to within a page."""


class LagCounter:
    """Each count has a time limit. The next goes on from where it stopped, so a long feed is read only once."""

    def __init__(self, source: Store) -> None:
        self._source, self._lock = source, asyncio.Lock()
        self._ids: dict[str, None] = {}
        """Those that were waiting at the last count, in the order of the feed."""
        self._counted_to: str | None = None

    async def count(self, cursor: str | None) -> tuple[int, bool]:
        """How many ids changed after `cursor`, and whether time ran out, so that there may be more."""
        deadline, cut_short = monotonic() + COUNT_SECONDS, False
        async with self._lock:
            next_up = set(_ids_in(await self._source.changes(cursor, 1))) if self._ids else set()
            if not (resumed := not self._ids.keys().isdisjoint(next_up)):
                self._ids, self._counted_to = {}, cursor
            async with aclosing(change_pages(self._source, self._counted_to)) as pages:
                async for page in pages:
                    for each in _ids_in(page):
                        self._ids[each] = self._ids.pop(each, None)
                    self._counted_to = page.cursor
                    if cut_short := bool(page.records or page.erased) and monotonic() > deadline:
                        break
            waiting = list(dropwhile(lambda each: resumed and each not in next_up, self._ids))
            self._ids = dict.fromkeys(waiting if cut_short or len(waiting) > RECOUNTED else ())
            return len(waiting), cut_short


def _ids_in(page: Changes) -> list[str]:
    return [*(record.id for record in page.records), *page.erased]
