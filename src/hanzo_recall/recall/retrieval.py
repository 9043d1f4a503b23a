"""First-stage retrieval: asking a store for the memories that are worth scoring."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from functools import partial
from heapq import nlargest

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.model import labels, times
from hanzo_recall.model.packing import BRIEF, EXPIRES, PINNED, THREADED, has_expired, searchable, unpack
from hanzo_recall.model.record import Filter, Hit, Vectors, hit_of, idf
from hanzo_recall.model.terms import PAST
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches
from hanzo_recall.recall.candidates import NEIGHBOURS, Candidates
from hanzo_recall.recall.expansion import expand
from hanzo_recall.recall.query import ParsedQuery
from hanzo_recall.recall.selection import Selection
from hanzo_recall.recall.semantic import QueryEmbedding, match_threshold, playing_down
from hanzo_recall.recall.signals import LATEST, nearby_days
from hanzo_recall.recall.successors import with_superseded
from hanzo_recall.recall.variants import Variant, spellings_of

# A long query is searched by its rarest terms. To find those, only its longest terms are counted.
_SEARCHED = 16
_COUNTED = 400
_MOST_DAY_LABELS = 70
# Thread neighbours are fetched for the best candidates: this share of them.
_SEED_SHARE = 0.25
# A term is frequent if more than this share of the memories hold it, and more than this many.
_FREQUENT_SHARE, _FREQUENT_COUNT = 0.25, 20

_Retrieved = tuple[list[Hit], bool]
"""The hits of one retrieval method, and whether they are all that it can find."""


class Retriever:
    """Retrieves the candidates for one query. Ask again with a larger size for later pages."""

    def __init__(
        self,
        store: Store,
        meaning: Meaning,
        query: ParsedQuery,
        embedding: QueryEmbedding | None,
        selection: Selection,
        where: Filter,
    ) -> None:
        """`where` is the selection's filter, or a narrower one."""
        self._store, self._meaning, self._selection = store, meaning, selection
        self._query, self._embedding = query, embedding
        self.model = embedding.model if embedding else None
        self._live_at = where.live_at
        self._where = where if where.live_at is None else with_superseded(where)
        self._own_terms = self._terms = query.terms
        """The query's terms that are searched for, and those with their variants."""
        self._variants: dict[Variant, int] | None = None
        self._counts: dict[str, int] = {}
        self._total = 0

    async def retrieve(self, size: int) -> tuple[Candidates | None, bool]:
        """The top `size` by keywords and some by date and meaning, and whether those are all the matches.

        None if no memory passes the filter.
        """
        hits, complete = await (self._by_keywords(size) if self._variants is not None else self._expanding(size))
        if self._counts and not self._total:
            return None, True
        if self._query.days:
            dated, all_dated = await self._by_date(size // 2, keywords_too=not complete)
            hits, complete = hits + dated, complete and all_dated
        if self._query.latest:
            hits += [hit_of(record, self.model) for record in await self._store.scan(self._where, LATEST)]
        if self._embedding:
            self._embedding = await self._with_frequent_terms_played_down(self._embedding)
            # Whether a memory matches depends on the original vectors, so only they can show that none is left.
            vectors = self._embedding.vectors if complete else self._embedding.ranking_vectors
            close, all_close = await self._by_meaning(self._embedding, vectors, size // 2)
            hits, complete = hits + close, complete and all_close
        candidates = self._candidates()
        candidates.add(await self._admitted({hit.id: hit for hit in hits}.values()))
        if slots := _neighbour_slots(candidates, int(size * _SEED_SHARE)):
            candidates.add(await self._admitted(await self._store.at_slots(slots, self._where, self.model)))
        return candidates, complete

    def idf(self, term: str) -> float:
        """A term that no memory holds counts like one that a single memory does."""
        return idf(self._frequency(term) or self._variant_frequency(term) or 1, self._total or 1)

    def _frequency(self, term: str) -> int:
        return min(self._counts.get(term, 0) + self._counts.get(PAST + term, 0), self._total)

    def _variant_frequency(self, term: str) -> int:
        if not self._variants:
            return 0
        return min(sum(count for each, count in self._variants.items() if term in each.stands_for), self._total)

    def _candidates(self) -> Candidates:
        idfs = {term: self.idf(term) * self._query.weights[term] for term in self._own_terms}
        found = {term: value for term, value in idfs.items() if self._frequency(term) or self._variant_frequency(term)}
        return Candidates(
            self._query,
            self._embedding,
            found,
            list(self._variants or ()),
            found_share=sum(found.values()) / sum(idfs.values()) if found else 1,
            threshold=match_threshold(self._total),
        )

    async def _expanding(self, size: int) -> _Retrieved:
        """The first search by keywords, which also settles the terms that all searches use."""
        self._variants, weights = {}, self._query.weights
        if long := len(weights) > _SEARCHED:
            counted = nlargest(_COUNTED, weights, key=lambda term: (weights[term], len(term)))
            await self._match(counted, self._where, 0, count=True)
            rarest = nlargest(_SEARCHED, filter(self._frequency, counted), key=lambda t: self.idf(t) * weights[t])
            self._own_terms = self._terms = [term for term in weights if term in rarest]
        hits, complete = await self._by_keywords(size)
        if long or not self._total:
            return hits, complete
        counts = {term: self._frequency(term) for term in weights}
        self._variants = await expand(self._store, self._where, self._query, counts, hits, few=complete)
        if added := [each.text for each in self._variants]:
            self._terms = list(dict.fromkeys([*self._terms, *" ".join(added).split()]))
            return await self._by_keywords(size)
        return hits, complete

    async def _match(self, terms: Sequence[str], where: Filter, limit: int, *, count: bool = False) -> list[Hit]:
        if self._selection.as_of:
            terms = [*terms, *(PAST + term for term in terms)]
        total, counts, hits = await self._store.match(terms, where, limit, self.model)
        if count:
            self._total = total
            self._counts.update(zip(terms, counts, strict=True))
        return hits

    async def _best(self, terms: Sequence[str], where: Filter, size: int, *, count: bool = False) -> _Retrieved:
        hits = await self._match(terms, where, size, count=count)
        return await _limit_long_texts(partial(self._match, terms), where, size, hits)

    async def _by_keywords(self, size: int) -> _Retrieved:
        if not self._terms:
            return [], True
        # Searching for the pin mark too retrieves pinned matches with no extra call, unless there are many pins.
        where = self._where
        hits, complete = await self._best([*self._terms, PINNED], where, size, count=True)
        if not complete and self._counts[PINNED] > size // 8:
            hits, complete = await self._best(self._terms, where, size)
            hits += (await self._best(self._terms, where.having(labels.PINNED), size // 2))[0]
        # A store breaks ties by age, not length. If most hits are long, ask again for short ones.
        if not complete and sum(BRIEF not in hit.terms for hit in hits) > size // 2:
            hits += (await self._best([*self._terms, BRIEF], where, size // 2))[0]
        return hits, complete

    async def _by_date(self, size: int, *, keywords_too: bool) -> _Retrieved:
        """Pass `keywords_too` if the keyword search did not return all of its matches."""
        where, days = self._where, self._query.days
        hits, complete = await self._best(self._terms, _on(days, where), size) if keywords_too else ([], True)
        if complete:
            records = await self._store.scan(_on(days, where), size)
            hits += [hit_of(record, self.model) for record in records]
            complete = len(records) < size
        if keywords_too:
            hits += (await self._best(self._terms, _on(nearby_days(days), where), size // 2))[0]
        if spelt := {term for terms in self._query.spellings for term in terms}:
            hits += (await self._best(sorted(spelt.union(self._terms)), where, size // 2))[0]
        return hits, complete

    async def _with_frequent_terms_played_down(self, embedding: QueryEmbedding) -> QueryEmbedding:
        """A name that is in most memories dominates a short query's embedding, but does not help to rank them."""
        if embedding.ranking_vectors is not embedding.vectors or len(self._query.terms) > _SEARCHED:
            return embedding
        least = max(self._total * _FREQUENT_SHARE, _FREQUENT_COUNT)
        frequent = {term for term in self._own_terms if self._frequency(term) > least}
        words = spellings_of(self._query.texts, sorted(frequent)) if frequent < set(self._query.terms) else {}
        return await playing_down(embedding, self._meaning, " ".join(words.values())) if words else embedding

    async def _by_meaning(self, embedding: QueryEmbedding, vectors: Iterable[Vectors], size: int) -> _Retrieved:
        hits: list[Hit] = []
        complete, where = True, self._where
        for vector in vectors:
            find = partial(self._nearest, embedding, vector)
            close, all_close = await _limit_long_texts(find, where, size, await find(where, size))
            hits, complete = hits + close, complete and all_close
        return hits, complete

    async def _nearest(self, embedding: QueryEmbedding, vector: Vectors, where: Filter, limit: int) -> list[Hit]:
        nearest, threshold = await self._store.nearest(vector, where, limit), match_threshold(self._total)
        similarity = embedding.similarity([hit.vectors for hit in nearest])
        return [hit for hit, value in zip(nearest, similarity, strict=True) if value >= threshold]

    async def _admitted(self, hits: Collection[Hit]) -> Iterable[Hit]:
        """The hits that pass the conditions which a store cannot check, as they stood at the time asked for."""
        if self._live_at is not None:
            hits = [hit for hit in hits if EXPIRES not in hit.terms or not has_expired(hit, self._live_at)]
        if self._selection.exact:
            return hits
        admitted, ids = [], [hit.id for hit in hits]
        for some in batches(ids):
            for record in await self._store.read(ids=some):
                if memory := self._selection.admit(stored := unpack(record)):
                    hit = hit_of(record, self.model)
                    if self._selection.as_of and "events" in stored:
                        # Only the present text has vectors.
                        vectors = hit.vectors if memory["content"] == stored["content"] else None
                        hit = hit._replace(terms=searchable(memory), vectors=vectors)
                    admitted.append(hit)
        return admitted


async def _limit_long_texts(
    find: Callable[[Filter, int], Awaitable[list[Hit]]], where: Filter, size: int, hits: list[Hit]
) -> _Retrieved:
    """Long texts match by chance and are slow to score. If `hits` has many, search again with a quota for them."""
    if sum(len(hit.terms) > labels.LONG_CHARS for hit in hits) <= size // 8:
        return hits, len(hits) < size
    notes = await find(where.lacking(labels.LONG), size)
    room = max(size // 8, size * 3 // 8 - len(notes))
    documents = await find(where.having(labels.LONG), room)
    return notes + documents, len(notes) < size and len(documents) < room


def _neighbour_slots(candidates: Candidates, count: int) -> list[int]:
    """The slots of the best matches' thread neighbours that are not candidates yet."""
    slots = [hit.slot for hit in candidates.hits]
    if not any(slot & THREADED for slot in slots):
        return []
    threaded = [
        (strength, slot) for strength, slot in zip(candidates.strengths(), slots, strict=True) if slot & THREADED
    ]
    near = {slot + step for strength, slot in sorted(threaded)[-count:] if strength for step in NEIGHBOURS}
    return [slot for slot in near.difference(slots) if slot & THREADED]


def _on(days: Collection[int], where: Filter) -> Filter:
    """Narrow a filter to these days of the user's, or a little more if they are not all in a row."""
    since, until = times.day_start(min(days)), times.day_start(max(days) + 1) - 1
    where = where._replace(
        since=since if where.since is None else max(since, where.since),
        until=until if where.until is None else min(until, where.until),
    )
    if len(days) > _MOST_DAY_LABELS:
        return where
    # Stores find a label faster than a range of times, but labels have the days of UTC.
    starts = {day: times.day_start(day) for day in {*days, *(day + 1 for day in days)}}
    utc_days = {edge - edge % times.DAY for day in days for edge in (starts[day], starts[day + 1] - 1)}
    return where.having(*sorted({labels.DAYS + times.to_text(times.clamped(start))[:10] for start in utc_days}))
