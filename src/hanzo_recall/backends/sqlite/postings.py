"""The inverted index: for each term and label, a bitmap of the records that hold it.

Bitmaps give exact counts and filters in microseconds at a million records, where FTS5's ranking reads
every match. The newest records (the tail) are left out of the table, so that a single write touches
few pages. Each process indexes the tail in memory, and a writer flushes it to the table once it is long.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

from pydantic_core import to_json
from pyroaring import BitMap

from hanzo_recall.backends.bitmaps import count_labels, evict, select, shortest
from hanzo_recall.backends.sqlite.database import Database
from hanzo_recall.backends.vocabulary import Vocabulary
from hanzo_recall.model.record import Filter
from hanzo_recall.model.times import FOREVER

# A token is a term, or one of these. They start with a space, which no term does.
LABEL = " "
ALL = " *"
RETIRED = " -"
PERIOD = " @"
PERIOD_BITS = 38  # Creation times are indexed by periods of about three days.

_BLOCK_BITS = 16
_TAIL = 200
_TAIL_TOKENS = 4_000
_CACHED = 1024
_EARLIEST, _LATEST = -(2**58), 2**58


def period(index: int) -> str:
    return f"{PERIOD}{index + 2**24:08x}"


def tokens_of(created_at: int, live_until: int, terms: str, labels: str) -> set[str]:
    tokens = {ALL, period(created_at >> PERIOD_BITS), *terms.split()}
    tokens.update([LABEL + label for label in labels.split()])
    if live_until == 0:
        tokens.add(RETIRED)
    return tokens


class Postings:
    """Call `refresh` at the start of each transaction. Never change a bitmap that it returns, or keep one."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self.reset()

    def reset(self) -> None:
        self.seq = self._indexed = self._epoch = -1
        self._tail: defaultdict[str, list[int]] = defaultdict(list)
        self._cached: dict[str, BitMap] = {}
        """The postings of the tokens last asked for, tail included. Every change is applied to them too."""
        self._vocabulary, self._tail_listed = Vocabulary(), 0
        self._added: defaultdict[str, list[int]] = defaultdict(list)
        self._removed: defaultdict[str, list[int]] = defaultdict(list)
        self._forget_expiries()

    def _forget_expiries(self) -> None:
        self._expired, self._checked_until, self._next_expiry = BitMap(), 0, 0

    def refresh(self) -> None:
        [(seq, indexed, epoch)] = self._db.rows("SELECT seq, indexed, epoch FROM recall_header")
        if epoch != self._epoch:
            self.reset()
            self.seq = indexed
        if seq != self.seq:
            sql = "SELECT doc, created_at, live_until, terms, labels FROM recall_records WHERE doc > ?"
            for doc, *fields in self._db.rows(sql, self.seq):
                self.append(doc, tokens_of(*fields), fields[1])
        self.seq, self._indexed, self._epoch = seq, indexed, epoch

    def docs(self, token: str) -> BitMap:
        docs = self._cached.pop(token, None)
        if docs is None:
            return self.docs_of([token])[0]
        self._cached[token] = docs  # It is now the last to be evicted.
        return docs

    def docs_of(self, tokens: Sequence[str]) -> list[BitMap]:
        """Like `docs`, with one read for all that are not cached."""
        if missing := [token for token in tokens if token not in self._cached]:
            loaded = {token: BitMap(self._tail.get(token)) for token in missing}
            for token, docs in self._read("token IN (SELECT value FROM json_each(?2))", to_json(missing).decode()):
                loaded[token] |= docs
            self._cached |= loaded
            evict(self._cached, tokens, _CACHED)
        return list(map(self.docs, tokens))

    def select(self, where: Filter) -> BitMap:
        """The docs that pass."""
        within = [] if where.labels else [self.docs(ALL)]
        if where.since is not None or where.until is not None:
            since = _EARLIEST if where.since is None else where.since
            within.append(self._created(since, _LATEST if where.until is None else where.until))
        ended = [] if where.live_at is None else [self.docs(RETIRED), self._expired_at(where.live_at)]
        return select(where, lambda label: self.docs(LABEL + label), within, ended)

    def tally(self, prefixes: Sequence[str], allowed: BitMap) -> dict[str, int]:
        starts = tuple(LABEL + prefix for prefix in shortest(prefixes))
        found = [(token, BitMap(docs)) for token, docs in self._tail.items() if token.startswith(starts)]
        for start in starts:
            found += self._read("token >= ?2 AND token < ?2 || char(127)", start)
        return count_labels(((token.removeprefix(LABEL), docs) for token, docs in found), allowed)

    def vocabulary(self, prefixes: Sequence[str]) -> set[str]:
        for first in self._vocabulary.missing(prefixes):
            rows = self._rows("DISTINCT token", "token >= ?2 AND token < ?2 || char(1114111)", first)
            self._vocabulary.add((token for (token,) in rows), first)
        # The tail's tokens only ever grow in number, in the order in which they came.
        self._vocabulary.add(islice(self._tail, self._tail_listed, None))
        self._tail_listed = len(self._tail)
        return self._vocabulary.starting(prefixes)

    def _created(self, since: int, until: int) -> BitMap:
        """Take the whole periods that the range touches, then remove what lies outside it at either end."""
        first, last = since >> PERIOD_BITS, until >> PERIOD_BITS
        low, high = period(first), period(last + 1)
        docs = BitMap().union(*[docs for _, docs in self._read("token >= ?2 AND token < ?3", low, high)])
        docs.update(doc for token, held in self._tail.items() if low <= token < high for doc in held)
        for edge in (first << PERIOD_BITS, since - 1), (until + 1, (last + 1 << PERIOD_BITS) - 1):
            outside = self._db.rows("SELECT doc FROM recall_records WHERE created_at BETWEEN ? AND ?", *edge)
            docs -= BitMap([doc for (doc,) in outside])
        return docs

    def _expired_at(self, moment: int) -> BitMap:
        """Only the time since the last call is looked up, and only if something has expired in it."""
        if moment < self._checked_until:
            self._forget_expiries()
        if moment >= self._next_expiry:
            # The first condition is the index's own, which SQLite needs to see.
            later = f"FROM recall_records WHERE live_until BETWEEN 1 AND {FOREVER - 1} AND live_until > ?"
            rows = self._db.rows(f"SELECT doc {later} AND live_until <= ?", self._checked_until, moment)
            self._expired.update(doc for (doc,) in rows)
            self._next_expiry = self._db.rows(f"SELECT min(live_until) {later}", moment)[0][0] or FOREVER
            self._checked_until = moment
        return self._expired

    def replace(self, doc: int, old: set[str], new: set[str]) -> None:
        lost, gained, in_table = old - new, new - old, doc <= self._indexed
        for token in lost:
            if in_table:
                self._removed[token].append(doc)
            else:
                self._tail[token].remove(doc)
        for token in gained:
            (self._added if in_table else self._tail)[token].append(doc)
        for token in self._cached.keys() & lost:
            self._cached[token].discard(doc)
        for token in self._cached.keys() & gained:
            self._cached[token].add(doc)

    def commit(self, seq: int, *, rewritten: bool) -> None:
        """End a write whose last change was `seq`. `rewritten` says that it did more than append."""
        if len(self._tail.get(ALL, ())) >= _TAIL or len(self._tail) >= _TAIL_TOKENS:
            for token, docs in self._added.items():
                self._tail[token] = sorted(self._tail[token] + docs)
            self._added, self._tail = self._tail, defaultdict(list)
            self._tail_listed = 0
            self._indexed, rewritten = seq, True
        if rewritten:
            self._save()
            self._epoch += 1
            self._forget_expiries()
        self.seq = seq
        self._db.rows("UPDATE recall_header SET seq = ?, indexed = ?, epoch = ?", seq, self._indexed, self._epoch)

    def append(self, doc: int, tokens: set[str], live_until: int) -> None:
        tail = self._tail
        for token in tokens:
            tail[token].append(doc)
        for token in self._cached.keys() & tokens:
            self._cached[token].add(doc)
        if 0 < live_until <= self._checked_until:
            self._expired.add(doc)
        elif live_until:
            self._next_expiry = min(self._next_expiry, live_until)

    def _read(self, condition: str, *values: str) -> list[tuple[str, BitMap]]:
        """Stored postings, a piece for each block."""
        return [(token, BitMap.deserialize(docs)) for token, docs in self._rows("token, docs", condition, *values)]

    def _rows(self, columns: str, condition: str, *values: str) -> list[Any]:
        sql = f"SELECT {columns} FROM recall_postings WHERE block IN (SELECT value FROM json_each(?1)) AND {condition}"
        return self._db.rows(sql, str(list(range((self._indexed >> _BLOCK_BITS) + 1))), *values)

    def _save(self) -> None:
        self._vocabulary.add(self._added if self._vocabulary.loaded else ())
        blocks: defaultdict[int, dict[str, tuple[Sequence[int], Sequence[int]]]] = defaultdict(dict)
        for token in self._added.keys() | self._removed.keys():
            added, removed = self._added.get(token, ()), self._removed.get(token, ())
            touched = (*added, *removed)
            if touched and (first := min(touched) >> _BLOCK_BITS) == max(touched) >> _BLOCK_BITS:
                blocks[first][token] = added, removed
                continue
            for block in {doc >> _BLOCK_BITS for doc in touched}:
                blocks[block][token] = [doc for doc in added if doc >> _BLOCK_BITS == block], removed
        for block, edits in blocks.items():
            self._save_block(block, edits)
        self._added, self._removed = defaultdict(list), defaultdict(list)

    def _save_block(self, block: int, edits: dict[str, tuple[Sequence[int], Sequence[int]]]) -> None:
        many = self._db.connection.executemany
        places = [(block, token) for token in sorted(edits)]
        stored = dict(many("SELECT token, docs FROM recall_postings WHERE block = ? AND token = ?", places))
        kept, emptied = [], []
        for _, token in places:
            added, removed = edits[token]
            docs = BitMap(added)
            if token in stored:
                docs |= BitMap.deserialize(stored[token])
            if removed:
                docs -= BitMap(removed)
            if docs:
                docs.run_optimize()
                kept.append((block, token, docs.serialize()))
            else:
                emptied.append((block, token))
        many("INSERT INTO recall_postings VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET docs = excluded.docs", kept)
        many("DELETE FROM recall_postings WHERE block = ? AND token = ?", emptied)
