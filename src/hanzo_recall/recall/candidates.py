"""Asking a store for the memories that are worth scoring."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from datetime import date
from functools import partial
from heapq import nlargest, nsmallest

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.model import labels, times
from hanzo_recall.model.packing import BRIEF, PINNED, THREADED, searchable, unpack
from hanzo_recall.model.record import Filter, Hit, Vectors, hit_of, rarity
from hanzo_recall.model.terms import PAST
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.closeness import Sense, aimed, floor_among
from hanzo_recall.recall.pool import REACH, Pool
from hanzo_recall.recall.query import Query
from hanzo_recall.recall.selection import Selection
from hanzo_recall.recall.signals import EPOCH_DAY, nearby_days

# A long query is searched by its rarest terms, which are found by counting its longest.
_SEARCHED = 16
_COUNTED = 400
_MOST_DAY_LABELS = 70
_READ_AT_ONCE = 1_000
# Neighbours are fetched for this share of the keyword candidates.
_SEED_SHARE = 0.25
# A term is commonplace if more than this share of the memories hold it, and more than this many.
_COMMONPLACE_SHARE, _COMMONPLACE_COUNT = 0.25, 20

Leg = tuple[list[Hit], bool]
"""The hits from one way of looking, and whether it has no more."""


class Candidates:
    """The source of pools for one query, each larger than the last."""

    def __init__(self, store: Store, meaning: Meaning, query: Query, sense: Sense | None, selection: Selection) -> None:
        self._store, self._query, self._sense, self._selection = store, query, sense, selection
        self._meaning = meaning
        self._model = sense.model if sense else None
        self._terms = query.terms
        self._counts: dict[str, int] = {}
        self._total = 0

    async def pool(self, size: int) -> tuple[Pool, bool]:
        """The `size` best by keywords, and some by each other signal; and whether that is all that match."""
        if len(self._terms) > _SEARCHED:
            await self._match(nlargest(_COUNTED, self._terms, key=len), self._selection.where, 0, count=True)
            rarest = nsmallest(_SEARCHED, filter(self._holders, self._terms), key=self._holders)
            self._terms = [term for term in self._terms if term in rarest]
        hits, complete = await self._by_keywords(size)
        if self._query.days:
            dated, all_dated = await self._by_date(size // 2, keywords_too=not complete)
            hits, complete = hits + dated, complete and all_dated
        if self._sense:
            self._sense = await self._aimed(self._sense)
            # Only the query's own vectors can show that no match is left.
            vectors = self._sense.vectors if complete else self._sense.aims
            close, all_close = await self._by_meaning(self._sense, vectors, size // 2)
            hits, complete = hits + close, complete and all_close
        rarities = {term: rarity(self._holders(term), self._total) for term in self._terms if self._holders(term)}
        pool = Pool(self._query, self._sense, rarities, floor_among(self._total))
        pool.add(await self._admitted({hit.id: hit for hit in hits}.values()))
        if slots := _around(pool, int(size * _SEED_SHARE)):
            pool.add(await self._admitted(await self._store.at_slots(slots, self._selection.where, self._model)))
        return pool, complete

    def rarity(self, term: str) -> float:
        """A term that no memory holds counts like one that a single memory does."""
        return rarity(max(self._holders(term), 1), max(self._total, 1))

    def _holders(self, term: str) -> int:
        return min(self._counts.get(term, 0) + self._counts.get(PAST + term, 0), self._total)

    async def _match(self, terms: Sequence[str], where: Filter, limit: int, *, count: bool = False) -> list[Hit]:
        if self._selection.as_of:
            terms = [*terms, *(PAST + term for term in terms)]
        total, counts, hits = await self._store.match(terms, where, limit, self._model)
        if count:
            self._total = total
            self._counts.update(zip(terms, counts, strict=True))
        return hits

    async def _best(self, terms: Sequence[str], where: Filter, size: int, *, count: bool = False) -> Leg:
        hits = await self._match(terms, where, size, count=count)
        return await _mostly_notes(partial(self._match, terms), where, size, hits)

    async def _by_keywords(self, size: int) -> Leg:
        if not self._terms:
            return [], True
        # As one more term, the pin brings pinned matches in at no cost. Many pins would crowd out the rest.
        where = self._selection.where
        hits, complete = await self._best([*self._terms, PINNED], where, size, count=True)
        if not complete and self._counts[PINNED] > size // 8:
            hits, complete = await self._best(self._terms, where, size)
            hits += (await self._best(self._terms, where.having(labels.PINNED), size // 2))[0]
        # Of memories that hold the same words, a store gives the newest, and those may all be wordy.
        if not complete and sum(BRIEF not in hit.terms for hit in hits) > size // 2:
            hits += (await self._best([*self._terms, BRIEF], where, size // 2))[0]
        return hits, complete

    async def _by_date(self, size: int, *, keywords_too: bool) -> Leg:
        """`keywords_too` says that the pool lacks some of the memories that match by keywords."""
        where, days = self._selection.where, self._query.days
        hits, complete = await self._best(self._terms, _on(days, where), size) if keywords_too else ([], True)
        if complete:
            records = await self._store.scan(_on(days, where), size)
            hits += [hit_of(record, self._model) for record in records]
            complete = len(records) < size
        if keywords_too:
            hits += (await self._best(self._terms, _on(nearby_days(days), where), size // 2))[0]
        if spelt := {term for terms in self._query.spellings for term in terms}:
            hits += (await self._best(sorted(spelt.union(self._terms)), where, size // 2))[0]
        return hits, complete

    async def _aimed(self, sense: Sense) -> Sense:
        """A name that most memories hold sways the meaning of a short query, yet tells none of them apart."""
        if sense.aims is not sense.vectors or len(self._query.terms) > _SEARCHED:
            return sense
        least = max(self._total * _COMMONPLACE_SHARE, _COMMONPLACE_COUNT)
        commonplace = {term for term in self._terms if self._holders(term) > least}
        if not commonplace or (rest := self._query.without(commonplace)) == list(self._query.texts):
            return sense
        return await aimed(sense, self._meaning, rest)

    async def _by_meaning(self, sense: Sense, vectors: Iterable[Vectors], size: int) -> Leg:
        hits: list[Hit] = []
        complete, where = True, self._selection.where
        for vector in vectors:
            find = partial(self._close, sense, vector)
            close, all_close = await _mostly_notes(find, where, size, await find(where, size))
            hits, complete = hits + close, complete and all_close
        return hits, complete

    async def _close(self, sense: Sense, vector: Vectors, where: Filter, limit: int) -> list[Hit]:
        nearest, floor = await self._store.nearest(vector, where, limit), floor_among(self._total)
        closeness = sense.closeness([hit.vectors for hit in nearest])
        return [hit for hit, value in zip(nearest, closeness, strict=True) if value >= floor]

    async def _admitted(self, hits: Collection[Hit]) -> Iterable[Hit]:
        """The hits that pass the conditions which a store cannot check, as they stood at the time asked for."""
        if self._selection.exact:
            return hits
        admitted, ids = [], [hit.id for hit in hits]
        for start in range(0, len(ids), _READ_AT_ONCE):
            for record in await self._store.read(ids=ids[start : start + _READ_AT_ONCE]):
                if memory := self._selection.admit(stored := unpack(record)):
                    hit = hit_of(record, self._model)
                    if self._selection.as_of and "history" in stored:
                        # Only the present text has vectors.
                        vectors = hit.vectors if memory["content"] == stored["content"] else None
                        hit = hit._replace(terms=searchable(memory), vectors=vectors)
                    admitted.append(hit)
        return admitted


async def _mostly_notes(
    find: Callable[[Filter, int], Awaitable[list[Hit]]], where: Filter, size: int, hits: list[Hit]
) -> Leg:
    """Documents match by chance and are slow to score. If they crowd `hits`, look again with few places for them."""
    if sum(len(hit.terms) > labels.LONG_CHARS for hit in hits) <= size // 8:
        return hits, len(hits) < size
    notes = await find(where._replace(without=(*where.without, labels.LONG)), size)
    room = max(size // 8, size * 3 // 8 - len(notes))
    documents = await find(where.having(labels.LONG), room)
    return notes + documents, len(notes) < size and len(documents) < room


def _around(pool: Pool, count: int) -> list[int]:
    """The slots next to the best matches in threads that the pool lacks."""
    slots = [hit.slot for hit in pool.hits]
    threaded = [(strength, slot) for strength, slot in zip(pool.strengths(), slots, strict=True) if slot & THREADED]
    near = {slot + step for strength, slot in nlargest(count, threaded) if strength for step in REACH}
    return [slot for slot in near.difference(slots) if slot & THREADED]


def _on(days: Collection[int], where: Filter) -> Filter:
    # Stores find a label faster than a range of times.
    if len(days) <= _MOST_DAY_LABELS:
        return where.having(*(labels.DAYS + date.fromordinal(day).isoformat() for day in sorted(days)))
    since, until = (min(days) - EPOCH_DAY) * times.DAY, (max(days) + 1 - EPOCH_DAY) * times.DAY - 1
    return where._replace(
        since=since if where.since is None else max(since, where.since),
        until=until if where.until is None else min(until, where.until),
    )
