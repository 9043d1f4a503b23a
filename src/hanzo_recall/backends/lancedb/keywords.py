"""Which rows hold a term: from Lance's full-text index, and from memory for the rows that are newer than it.

Lance's own scores are of no use here, since their counts ignore the filter. Rows never change, so neither does
a term's list of holders among the indexed rows, and it is cached.
"""

import asyncio
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lancedb.index import FTS
from lancedb.query import MatchQuery

from hanzo_recall.backends.lancedb.log import Log
from hanzo_recall.backends.lancedb.outline import Mask, Outline, Places, place_lists
from hanzo_recall.backends.lancedb.rows import ROW_ID
from hanzo_recall.model.record import Filter, rarity

INDEX = FTS(
    base_tokenizer="whitespace",
    max_token_length=None,
    lower_case=False,
    stem=False,
    remove_stop_words=False,
    ascii_folding=False,
)

_CACHED = 4096
_TAIL = 5000
# A scan takes as long as this many look-ups in the index, and one more for each so many rows.
_LOOKUPS, _ROWS_PER_LOOKUP = 20, 300


class Keywords:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._restart(Outline(), 0)

    async def holders(self, terms: Sequence[str]) -> list[Places]:
        """For each term, the places of the rows that hold it. Outdated rows may be among them."""
        await self._read_tail()
        known = {term: self._cache.pop(term) for term in terms if term in self._cache}
        missing = [term for term in terms if term not in known]
        if not self._indexed or (len(missing) - _LOOKUPS) * _ROWS_PER_LOOKUP > self._indexed:
            found = await self._scan(missing)
        else:
            found = await asyncio.gather(*map(self._look_up, missing))
        known.update(zip(missing, found, strict=True))
        self._cache |= known
        for term in list(self._cache)[:-_CACHED] if len(self._cache) > _CACHED else ():
            del self._cache[term]
        return [np.append(known[term], self._tail[term]) if term in self._tail else known[term] for term in terms]

    def _restart(self, outline: Outline, indexed: int) -> None:
        self._outline, self._indexed, self._read = outline, indexed, indexed
        self._cache: dict[str, Places] = {}
        self._tail = place_lists()

    async def _read_tail(self) -> None:
        outline = self._log.outline
        indexed = outline.place_from(outline.indexed)
        if outline is not self._outline or indexed > self._indexed + _TAIL:
            self._restart(outline, indexed)
        if self._read < len(outline):
            places = self._read + np.flatnonzero(outline.select(Filter())[self._read :])
            rows = await self._log.take(places, ["terms"])
            for place, terms in zip(places.tolist(), rows["terms"].to_pylist(), strict=True):
                for term in set(terms.split()):
                    self._tail[term].append(place)
            self._read = len(outline)

    async def _look_up(self, term: str) -> Places:
        seqs = self._outline["seq"][: self._indexed]
        # As a plain string, a term in quotes would be read as a phrase.
        query = self._log.table.query().nearest_to_text(MatchQuery(term, "terms")).fast_search()  # type: ignore[call-arg]
        rows = await query.select(["_score"]).with_row_id().limit(self._outline.next_seq).to_arrow()
        found = np.sort(rows[ROW_ID].to_numpy().astype(np.int64))
        places = seqs.searchsorted(found).clip(max=len(seqs) - 1)
        # The index also holds void rows, which have no place.
        return np.asarray(places[seqs[places] == found], np.int32)

    async def _scan(self, terms: Sequence[str]) -> list[Places]:
        places = np.flatnonzero(self._outline.select(Filter())[: self._indexed])
        if not terms or not len(places):
            return [np.zeros(0, np.int32)] * len(terms)
        held = pc.split_pattern((await self._log.take(places, ["terms"]))["terms"], " ")
        which = pc.index_in(pc.list_flatten(held), pa.array(terms, pa.large_string()))
        rows = pc.list_parent_indices(held).filter(which.is_valid()).to_numpy()
        pairs = np.unique(which.drop_null().to_numpy().astype(np.int64) << 32 | places[rows])
        return np.split(pairs.astype(np.int32), pairs.searchsorted(np.arange(1, len(terms)) << 32))


def strongest(holders: Sequence[Places], allowed: Mask, born: Places, limit: int) -> tuple[list[int], Places]:
    """How many allowed rows hold each term, and the `limit` with the most rarity; of equals, those born last."""
    counts = [int(np.count_nonzero(allowed.take(places))) for places in holders]
    total, scores = int(np.count_nonzero(allowed)), np.zeros(len(allowed), np.int64)
    for places, count in zip(holders, counts, strict=True) if limit else ():
        # Whole numbers, so that equal sums are equal in any order.
        np.add.at(scores, places, round(rarity(count, total) * 2**32))
    places = contenders(np.flatnonzero(allowed & (scores > 0)), scores, limit)
    return counts, places[np.lexsort((-born[places], -scores[places]))[:limit]]


def contenders(places: Places, values: Places, limit: int) -> Places:
    """The `limit` places with the greatest values, and all that tie with the last of them."""
    if not 0 < limit < len(places):
        return places
    return np.asarray(places[values[places] >= np.partition(values[places], -limit)[-limit]])
