"""Which rows hold a term: from Lance's full-text index, and from memory for the rows that are newer than it.

Lance's own scores are of no use here, since their counts ignore the filter. Rows never change, so neither does
a term's list of holders among the indexed rows, and it is cached.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lancedb.index import FTS
from lancedb.query import MatchQuery
from pyroaring import BitMap

from hanzo_recall.backends.bitmaps import evict
from hanzo_recall.backends.lancedb.log import Log
from hanzo_recall.backends.lancedb.row_index import Places, RowIndex, bitmap_of, places_of
from hanzo_recall.backends.lancedb.rows import ROW_ID
from hanzo_recall.backends.vocabulary import Vocabulary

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
# A scan costs as much as `_LOOKUPS` look-ups in the index, plus one for every `_ROWS_PER_LOOKUP` rows.
_LOOKUPS, _ROWS_PER_LOOKUP = 20, 300


class Keywords:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._vocabulary: Vocabulary | None = None
        self._restart(RowIndex(), 0)

    async def holders(self, terms: Sequence[str]) -> list[BitMap]:
        """For each term, the places of the rows that hold it. Outdated rows may be among them."""
        await self._read_tail()
        evict(self._cache, terms, _CACHED)
        missing = [term for term in terms if term not in self._cache]
        if not self._indexed or (len(missing) - _LOOKUPS) * _ROWS_PER_LOOKUP > self._indexed:
            found = await self._scan(missing)
        else:
            found = await asyncio.gather(*map(self._look_up, missing))
        self._cache.update(zip(missing, map(bitmap_of, found), strict=True))
        return [self._cache[term] | BitMap(self._tail.get(term, ())) for term in terms]

    async def vocabulary(self, prefixes: Sequence[str]) -> set[str]:
        await self._read_tail()
        if self._vocabulary is None:  # Lance cannot list its index's terms, so the whole column is read once.
            held = await self._terms_of(places_of(self._index.records))
            self._vocabulary = Vocabulary()
            self._vocabulary.add(filter(None, pc.unique(pc.list_flatten(held)).to_pylist()))
        return self._vocabulary.starting(prefixes)

    async def _terms_of(self, places: Places) -> pa.ChunkedArray:
        return pc.split_pattern((await self._log.take(places, ["terms"]))["terms"], " ")

    def _restart(self, index: RowIndex, indexed: int) -> None:
        self._index, self._indexed, self._read = index, indexed, indexed
        self._cache: dict[str, BitMap] = {}
        self._tail: defaultdict[str, list[int]] = defaultdict(list)
        self._vocabulary = None

    async def _read_tail(self) -> None:
        index = self._log.index
        indexed = index.place_from(index.indexed)
        if index is not self._index or indexed > self._indexed + _TAIL:
            self._restart(index, indexed)
        if self._read < len(index):
            places = places_of(index.records & BitMap(range(self._read, len(index))))
            rows = await self._log.take(places, ["terms"])
            for place, terms in zip(places.tolist(), rows["terms"].to_pylist(), strict=True):
                if self._vocabulary:
                    self._vocabulary.add(terms.split())
                for term in set(terms.split()):
                    self._tail[term].append(place)
            self._read = len(index)

    async def _look_up(self, term: str) -> Places:
        seqs = self._index["seq"][: self._indexed]
        # As a plain string, a term in quotes would be read as a phrase.
        query = self._log.table.query().nearest_to_text(MatchQuery(term, "terms")).fast_search()  # type: ignore[call-arg]
        rows = await query.select(["_score"]).with_row_id().limit(self._index.next_seq).to_arrow()
        found = np.sort(rows[ROW_ID].to_numpy().astype(np.int64))
        places = seqs.searchsorted(found).clip(max=len(seqs) - 1)
        # Lance's index also holds void rows, which have no place.
        return np.asarray(places[seqs[places] == found], np.int32)

    async def _scan(self, terms: Sequence[str]) -> list[Places]:
        places = places_of(self._index.records & BitMap(range(self._indexed)))
        if not terms or not len(places):
            return [np.zeros(0, np.int32)] * len(terms)
        held = await self._terms_of(places)
        which = pc.index_in(pc.list_flatten(held), pa.array(terms, pa.large_string()))
        rows = pc.list_parent_indices(held).filter(which.is_valid()).to_numpy()
        pairs = np.unique(which.drop_null().to_numpy().astype(np.int64) << 32 | places[rows])
        return np.split(pairs.astype(np.int32), pairs.searchsorted(np.arange(1, len(terms)) << 32))
