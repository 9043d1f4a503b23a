"""The default backend: everything in one SQLite file, shared by any number of processes."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic_core import to_json
from pyroaring import BitMap

from hanzo_recall.backends import can_compare_vectors
from hanzo_recall.backends.bitmaps import top_k
from hanzo_recall.backends.sqlite import codes
from hanzo_recall.backends.sqlite.compaction import compact
from hanzo_recall.backends.sqlite.database import Database, numbers
from hanzo_recall.backends.sqlite.postings import Postings, tokens_of
from hanzo_recall.migrations import ensure_format
from hanzo_recall.model.record import Changes, Filter, Hit, Matches, Record, Vectors
from hanzo_recall.model.times import FOREVER
from hanzo_recall.plugins.catalog import DEFAULTS
from hanzo_recall.plugins.protocol import FENCE, RECORDS, VECTOR_INDEX, VECTORS, RecordBackend, check_fence

if TYPE_CHECKING:
    from hanzo_recall.backends.sqlite.vectors import VectorIndex

T = TypeVar("T")

_FIELDS = "id, revision, key, slot, created_at, live_until, terms, labels, body, model, dims, vectors"
_HIT = "id, slot, created_at, terms, iif(model = ?, vectors, NULL)"
_INDEXED = "created_at, live_until, terms, labels"
_FEW_RECORDS, _FEW_TERM_BYTES = 500, 100_000
_NUMBERS = "IN carray(?)"
_TEXTS = "IN (SELECT value FROM json_each(?))"
# `Hit._make` without its check of the length, which takes longer than reading the row.
_new_hit: Callable[[Any], Hit] = partial(tuple.__new__, Hit)


class SQLiteBackendPlugin(RecordBackend):
    name = "sqlite"

    def __init__(self, path: str | Path = DEFAULTS["sqlite"]["path"]) -> None:
        self._db = Database(Path(path).expanduser(), self._drop_caches)
        self._postings = Postings(self._db)
        self._vectors: VectorIndex | None = None

    @property
    def capabilities(self) -> list[str]:
        return [RECORDS, VECTORS, VECTOR_INDEX] if can_compare_vectors() else [RECORDS]

    @property
    def location(self) -> str:
        return str(self._db.path)

    async def initialize(self) -> None:
        await self._db.open(upgrade_copy=lambda: ensure_format(self, self.location, allowed=True))

    async def shutdown(self) -> None:
        self._db.close()

    def _drop_caches(self) -> None:
        self._postings.reset()
        self._vectors = None

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        def work() -> set[str]:
            stored = self._stored([record.id for record in records])
            seq, rows, refused, rewritten = self._postings.seq, [], set(), False
            for record in records:
                doc, revision, *old = stored.get(record.id, (0, 0))
                if not copy and record.revision != revision + 1:
                    refused.add(record.id)
                    continue
                seq += 1
                tokens = tokens_of(record.created_at, record.live_until, record.terms, record.labels)
                if doc:
                    self._postings.replace(doc, tokens_of(*old), tokens)
                    rewritten = True
                else:
                    self._postings.append(seq, tokens, record.live_until)
                rows.append((doc or seq, seq, *record[:-1], *(record.vectors or (None, None, None))))
            if rows:
                sql = f"INSERT OR REPLACE INTO recall_records (doc, seq, {_FIELDS}) VALUES ({'?, ' * 13}?)"
                self._db.connection.executemany(sql, rows)
                self._db.rows(f"DELETE FROM recall_erased WHERE id {_TEXTS}", _texts(str(row[2]) for row in rows))
                self._postings.commit(seq, rewritten=rewritten)
                codes.flush(self._db, seq)
            return refused

        return await self._changing(work, copy)

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        def work() -> None:
            seq, stored = self._postings.seq, self._stored(ids)
            for doc, _, *old in stored.values():
                self._postings.replace(doc, tokens_of(*old), set())
            docs = [doc for doc, *_ in stored.values()]
            self._db.rows(f"DELETE FROM recall_records WHERE doc {_NUMBERS}", numbers(docs))
            self._db.connection.executemany("INSERT INTO recall_erased VALUES (?, ?)", enumerate(stored, seq + 1))
            self._postings.commit(seq + len(docs), rewritten=True)
            codes.flush(self._db, seq + len(docs), erased=docs)

        await self._changing(work, copy)
        await self._db.query(lambda: compact(self._db.file))
        await self._db.scrub()

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        if not keys:
            return await self._db.query(lambda: self._records(f"id {_TEXTS}", _texts(ids)))
        condition = f"id {_TEXTS} OR key {_TEXTS}"
        return await self._db.query(lambda: self._records(condition, _texts(ids), _texts(keys)))

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        newest_first = "(created_at, id) < (?, ?) ORDER BY created_at DESC, id DESC LIMIT ?"
        start = min(before or (FOREVER, ""), (FOREVER if where.until is None else where.until + 1, ""))

        def work(allowed: BitMap) -> list[Record]:
            if not allowed:
                return []
            # Walk back in time while that is cheaper than sorting all that pass.
            found, steps, walked = [], 8 * len(allowed) if len(allowed) > limit else 0, 0
            walk = self._db.connection.execute(f"SELECT doc FROM recall_records WHERE {newest_first}", (*start, steps))
            for (doc,) in walk:
                walked += 1
                if doc in allowed:
                    found.append(doc)
                    if len(found) == limit:
                        break
            walk.close(True)
            if len(found) < limit and walked == steps:
                sql = f"SELECT doc FROM recall_records NOT INDEXED WHERE doc {_NUMBERS} AND {newest_first}"
                found = [doc for (doc,) in self._db.rows(sql, numbers(allowed), *start, limit)]
            records = self._records(f"doc {_NUMBERS}", numbers(found))
            return sorted(records, key=lambda record: (record.created_at, record.id), reverse=True)

        return await self._selecting(where, work)

    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        return await self._selecting(where, lambda allowed: self._postings.tally(prefixes, allowed))

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        def work(allowed: BitMap) -> Matches:
            if not allowed:
                return Matches(0, [0] * len(terms), [])
            holders = [docs & allowed for docs in self._postings.docs_of(terms)]
            best = top_k(holders, len(allowed), limit) if limit else []
            return Matches(len(allowed), list(map(len, holders)), self._hits(best, model) if best else [])

        return await self._selecting(where, work)

    async def vocabulary(self, prefixes: Sequence[str], where: Filter) -> set[str]:
        def work(allowed: BitMap) -> set[str]:
            # The terms of a few short records are quicker to read, and to go through, than those of the whole store.
            if len(allowed) <= min(_FEW_RECORDS, self._postings.seq // 8):
                among, docs = f"FROM recall_records WHERE doc {_NUMBERS}", numbers(allowed)
                if self._db.rows(f"SELECT total(octet_length(terms)) {among}", docs)[0][0] <= _FEW_TERM_BYTES:
                    [(terms,)] = self._db.rows(f"SELECT ifnull(group_concat(terms, ' '), '') {among}", docs)
                    starts = tuple(prefixes)
                    return {term for term in set(terms.split()) if term.startswith(starts)}
            return self._postings.vocabulary(prefixes)

        return await self._selecting(where, work)

    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        def work(allowed: BitMap) -> list[Hit]:
            sql = f"SELECT doc, {_HIT} FROM recall_records WHERE slot {_NUMBERS}"
            return [Hit._make(row[1:]) for row in self._db.rows(sql, model, numbers(slots)) if row[0] in allowed]

        return await self._selecting(where, work)

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        if not can_compare_vectors():
            return []
        from hanzo_recall.backends.sqlite.vectors import VectorIndex

        def work(allowed: BitMap) -> list[Hit]:
            if not self._vectors or self._vectors.space != (query.model, query.dims):
                self._vectors = VectorIndex(self._db, query.model, query.dims)
            return self._hits(self._vectors.nearest(query, allowed, limit, self._postings.seq), query.model)

        return await self._selecting(where, work)

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        def work() -> Changes:
            after = int(cursor or 0)
            page = self._db.rows(
                "SELECT seq, NULL FROM recall_records WHERE seq > ?1 UNION ALL"
                " SELECT seq, id FROM recall_erased WHERE seq > ?1 ORDER BY seq LIMIT ?2",
                after,
                limit,
            )
            last = page[-1][0] if page else after
            records = self._records("seq > ? AND seq <= ? ORDER BY seq", after, last)
            return Changes(records, [erased for _, erased in page if erased is not None], str(last))

        return await self._db.reading(work)

    async def state(self, prefix: str = "") -> dict[str, str]:
        sql = "SELECT key, value FROM recall_state WHERE key >= ?1 AND key < ?1 || char(1114111)"
        return dict(await self._db.query(lambda: self._db.rows(sql, prefix)))

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        def work() -> bool:
            if self._entry(key) != old:
                return False
            if new is None:
                self._db.rows("DELETE FROM recall_state WHERE key = ?", key)
            else:
                self._db.rows("INSERT OR REPLACE INTO recall_state VALUES (?, ?)", key, new)
            return True

        return await self._db.writing(work)

    async def _selecting(self, where: Filter, work: Callable[[BitMap], T]) -> T:
        def selected() -> T:
            self._postings.refresh()
            return work(self._postings.select(where))

        return await self._db.reading(selected)

    async def _changing(self, work: Callable[[], T], copy: bool | str) -> T:
        def checked() -> T:
            check_fence(self._entry(FENCE), copy, f"The SQLite store {self.location}")
            self._postings.refresh()
            return work()

        return await self._db.writing(checked)

    def _entry(self, key: str) -> str | None:
        rows = self._db.rows("SELECT value FROM recall_state WHERE key = ?", key)
        return rows[0][0] if rows else None

    def _stored(self, ids: Sequence[str]) -> dict[str, Any]:
        sql = f"SELECT id, doc, revision, {_INDEXED} FROM recall_records WHERE id {_TEXTS}"
        return {row[0]: row[1:] for row in self._db.rows(sql, _texts(ids))}

    def _records(self, condition: str, *values: Any) -> list[Record]:
        rows = self._db.rows(f"SELECT {_FIELDS} FROM recall_records WHERE {condition}", *values)
        return [Record._make((*row[:9], None if row[9] is None else Vectors(*row[9:]))) for row in rows]

    def _hits(self, docs: Iterable[int], model: str | None) -> list[Hit]:
        sql = f"SELECT {_HIT} FROM recall_records WHERE doc {_NUMBERS}"
        return list(map(_new_hit, self._db.rows(sql, model, numbers(docs))))


def _texts(values: Iterable[str]) -> str:
    return to_json(list(values)).decode()
