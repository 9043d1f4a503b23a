"""What a search box and its filters select, and how many of those are in each scope, tag, kind and period."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.model import labels, times
from hanzo_recall.model.memory import Kind, Memory, is_live, kind_of
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.browsing import newest
from hanzo_recall.recall.search import search
from hanzo_recall.recall.selection import Selection, select

State = Literal["live", "superseded", "expired", "forgotten"]

COUNTED_MATCHES = 1_000
"""A search is counted by ranking its matches, so only this many."""

_LAST_WORD = re.compile(r"(?<!\w)(\w{2,64})\*?\s*\Z")
_KINDS = "kind:"


class _Expired(Selection):
    """A store's filter cannot ask for what is no longer live, so each memory that has an expiry is checked."""

    @property
    def exact(self) -> bool:
        return False

    def admit(self, memory: Memory) -> Memory | None:
        return None if is_live(memory) else memory


class Criteria(NamedTuple):
    query: str
    scopes: Sequence[str] | None
    tags: Sequence[str] | None
    kind: Kind | None
    since: Any
    until: Any
    """Both are canonical times, or None."""
    state: State

    @property
    def prefix(self) -> str:
        """The query's last word, which may be half typed."""
        return last[1] if (last := _LAST_WORD.search(self.query)) else ""

    @property
    def phrasings(self) -> list[str]:
        return [_LAST_WORD.sub(r"\1*", self.query)] if self.query.strip() else []

    @property
    def selection(self) -> Selection:
        live = select(self.scopes, tags=self.tags or (), kind=self.kind, since=self.since, until=self.until)
        where = live.where._replace(live_at=None)
        if self.state == "expired":
            return _Expired(where.having(labels.CURRENT).having(labels.EXPIRING))
        return live if self.state == "live" else Selection(where.having(labels.STATES + self.state))


async def matching(store: Store, meaning: Meaning, criteria: Criteria, count: int) -> list[Memory]:
    """The first `count` memories, in the order that they are listed in."""
    if criteria.phrasings:
        return [each.memory for each in await search(store, meaning, criteria.phrasings, criteria.selection, count)]
    return await newest(store, criteria.selection, count, None)


async def facets(store: Store, meaning: Meaning, criteria: Criteria, edges: Sequence[str]) -> dict[str, Any]:
    """Each facet is counted under all the filters but its own, so that it shows what choosing another would give."""
    counts = await _counts(store, meaning, criteria, edges)
    lifted = {
        "scopes": criteria._replace(scopes=None),
        "tags": criteria._replace(tags=None),
        "kinds": criteria._replace(kind=None),
        "periods": criteria._replace(since=None, until=None),
    }
    for name, wider in lifted.items():
        if wider != criteria:
            counts[name] = (await _counts(store, meaning, wider, edges if name == "periods" else ()))[name]
    return counts


async def _counts(store: Store, meaning: Meaning, criteria: Criteria, edges: Sequence[str]) -> dict[str, Any]:
    selection, more, first = criteria.selection, False, {}
    if selection.exact and not criteria.phrasings:
        tally = await store.tally([labels.SCOPES, labels.TAGS, labels.DAYS, _KINDS], selection.where)
        scopes, tags, days, kinds = (
            labels.counts_under(prefix, tally) for prefix in (labels.SCOPES, labels.TAGS, labels.DAYS, _KINDS)
        )
        if notes := sum(scopes.values()) - sum(kinds.values()):
            kinds["note"] = notes
        first = {"first_day": min(days)} if days else {}
        earlier = [await _count_before(store, selection.where, days, edge) for edge in edges]
    else:
        found = await matching(store, meaning, criteria, COUNTED_MATCHES + 1)
        found, more = found[:COUNTED_MATCHES], len(found) > COUNTED_MATCHES
        scopes = Counter(memory["scope"] for memory in found)
        tags = Counter(tag for memory in found for tag in memory.get("tags", ()))
        kinds = Counter(map(kind_of, found))
        earlier = [sum(memory["created_at"] < edge for memory in found) for edge in edges]
    named = {"scopes": scopes, "tags": tags, "kinds": kinds}
    return {name: dict(sorted(counts.items())) for name, counts in named.items()} | {
        "total": sum(scopes.values()),
        "more": more,
        **first,
        "periods": [after - before for before, after in pairwise(earlier)],
    }


async def _count_before(store: Store, where: Filter, by_utc_day: dict[str, int], edge: str) -> int:
    """How many were created before the time `edge`. Only its own day needs the store."""
    day, moment = edge[:10], times.to_micros(edge)
    count = sum(count for each, count in by_utc_day.items() if each < day)
    if day in by_utc_day and moment % times.DAY:
        count += (await store.match([], where.having(labels.DAYS + day)._replace(until=moment - 1), 0)).total
    return count
