"""Recall with no query: newest first, and counts by day."""

from collections import Counter
from collections.abc import Mapping
from datetime import date

from hanzo_recall.model import labels, times
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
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


async def count_by_day(store: Store, where: Filter, by_utc_day: Mapping[str, int]) -> dict[str, int]:
    """Counts by the user's days, from those by the days of UTC, which labels have."""
    counts = Counter[int]()
    for text, count in by_utc_day.items():
        start = times.to_micros(f"{text}T00:00Z")
        first, last = times.local_day(start), times.local_day(start + times.DAY - 1)
        late = count
        if first != last:
            after_midnight = where.having(labels.DAYS + text)._replace(since=times.day_start(last))
            late = (await store.match([], after_midnight, 0)).total
        counts[first] += count - late
        counts[last] += late
    return {date.fromordinal(day).isoformat(): count for day, count in sorted(counts.items()) if count > 0}
