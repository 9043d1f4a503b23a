"""The PostgreSQL backend: one store in one schema, shared by any number of servers."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from hanzo_recall.backends import can_compare_vectors
from hanzo_recall.backends.bitmaps import top_k
from hanzo_recall.backends.postgres.batching import Batcher
from hanzo_recall.backends.postgres.erasing import Rewriter
from hanzo_recall.backends.postgres.postings import Postings
from hanzo_recall.backends.postgres.rows import HIT, RECORD, hits_of, passing, records_of
from hanzo_recall.backends.postgres.server import Server
from hanzo_recall.backends.postgres.setup import prepare
from hanzo_recall.backends.postgres.vectors import VectorSearch, signs_of, space_of
from hanzo_recall.errors import ConfigError
from hanzo_recall.model.record import Changes, Filter, Hit, Matches, Record, Vectors
from hanzo_recall.model.times import FOREVER
from hanzo_recall.plugins.protocol import RECORDS, VECTOR_INDEX, VECTORS, RecordBackend, token_of

_SORTED_UP_TO = 2_000
"""When no more records than this pass a filter, sorting them beats walking back in time."""
_BATCHED_UP_TO = 100
"""A larger read gets a query of its own, so that it delays no other. So does one with a NUL, which fails a query."""

_CHANGES = f"""
SELECT {RECORD}, seq, false FROM (
    SELECT * FROM $schema.recall_records WHERE seq > $1 ORDER BY seq LIMIT $2
) AS written
UNION ALL (
    SELECT id, {"NULL, " * 11} seq, true FROM $schema.recall_erased AS erased
    WHERE seq > $1 AND NOT EXISTS (SELECT FROM $schema.recall_records WHERE id = erased.id) ORDER BY seq LIMIT $2
) ORDER BY seq LIMIT $2
"""


class PostgresBackendPlugin(RecordBackend):
    name = "postgres"

    def __init__(
        self,
        url: str,
        schema: str = "hanzo_recall",
        pool_size: int = 8,
        timeout: float = 10,
        rewrite_mb: int | None = None,
        accept_data_loss: bool = False,
    ) -> None:
        """docs/postgres.md explains the settings."""
        if rewrite_mb is not None and (type(rewrite_mb) is not int or rewrite_mb < 0):
            raise ConfigError("backend_configs.postgres.rewrite_mb must be a whole number, 0 or more.")
        self._server = Server(url, schema, pool_size, timeout)
        self._rewriter, self._accept_data_loss = Rewriter(self._server, rewrite_mb), accept_data_loss
        self._postings = Postings(self._server)
        self._vectors = VectorSearch(self._server, self._postings, None)
        self._reads, self._hit_reads = Batcher(self._read_batch), Batcher(self._hit_batch)
        self._state_reads = Batcher(self._state_batch)

    @property
    def capabilities(self) -> list[str]:
        if not can_compare_vectors():
            return [RECORDS]
        return [RECORDS, VECTORS, VECTOR_INDEX] if self._vectors.pgvector else [RECORDS, VECTORS]

    @property
    def location(self) -> str:
        return f"{self._server.address}, schema {self._server.schema}"

    async def initialize(self) -> None:
        await self._server.open()
        try:
            self._vectors.pgvector = await self._server.run(lambda connection: prepare(self._server, connection))
        except BaseException:
            self._server.close()
            raise

    async def shutdown(self) -> None:
        self._server.close()
        await self._vectors.builds.stop()
        self._postings = Postings(self._server)
        self._vectors = VectorSearch(self._server, self._postings, self._vectors.pgvector)

    async def check_durable(self) -> None:
        # Our writes turn synchronous_commit on for themselves.
        [(fsync,)] = await self._server.rows("SELECT current_setting('fsync')")
        if fsync != "on" and not self._accept_data_loss:
            raise ConfigError(
                f"PostgreSQL at {self._server.address} runs with fsync off, so a power cut can lose what it"
                " acknowledged. Set `fsync = on` there, or set backend_configs.postgres.accept_data_loss to true."
            )

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        if not records:
            return set()
        rows = [(record.id.encode(), *record[1:-1], *_vector_columns(record.vectors)) for record in records]
        size = len(records) + sum(len(record.body) for record in records) // 2_000
        columns = zip(*rows, strict=True)
        refused = await self._server.change("recall_write", bool(copy), *columns, token=token_of(copy), size=size)
        await self._rewriter.after_write()
        return {records[place - 1].id for place in refused}

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        encoded = [each.encode() for each in ids]
        await self._server.change("recall_erase", bool(copy), encoded, token=token_of(copy), size=len(ids))
        await self._rewriter.after_erase()

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        asked = [each.encode() for each in ids], keys
        if len(ids) + len(keys) > _BATCHED_UP_TO or "\0" in "".join(keys):
            return list((await self._read_batch([asked])).values())
        found = await self._reads.ask(asked)
        by_key = [record.id for record in found.values() if record.key in keys] if keys else []
        return [found[each] for each in dict.fromkeys([*ids, *by_key]) if each in found]

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        created_at, last_id = before or (FOREVER, "")
        values: list[Any] = [created_at, last_id.encode(), limit]
        source, allowed = "$schema.recall_records", (await self._postings.select(where)).allowed
        if len(allowed) <= _SORTED_UP_TO:
            source = f"(SELECT * FROM {source} WHERE doc = ANY ($4::integer[]) OFFSET 0) AS allowed"
            values.append(list(allowed))
        sql = (
            f"SELECT {RECORD} FROM {source} WHERE (created_at, id) < ($1, $2) AND {passing(where, values)}"
            " ORDER BY created_at DESC, id DESC LIMIT $3"
        )
        return records_of(await self._server.rows(sql, *values, size=min(limit, len(allowed)) // 10))

    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        return (await self._postings.select(where, prefixes=prefixes)).labelled

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        allowed, holders, _, seq = await self._postings.select(where, terms)
        docs = top_k(holders, len(allowed), limit) if limit else []
        found = await self._hit_reads.ask((docs, model)) if 0 < len(docs) <= _BATCHED_UP_TO else {}
        # A record that has not changed since the filter was applied still passes it.
        rows = [found[doc] for doc in docs if doc in found and found[doc][1] <= seq]
        hits = [Hit(row[2].decode(), row[3], row[4], row[5], row[7] if row[6] == model else None) for row in rows]
        if len(hits) < len(docs):
            hits = await self._hits("doc = ANY ($2::integer[])", docs, where, model)
        return Matches(len(allowed), [len(each) for each in holders], hits)

    async def vocabulary(self, prefixes: Sequence[str], where: Filter) -> set[str]:
        return await self._postings.vocabulary(prefixes)

    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        return await self._hits("slot = ANY ($2::bigint[])", slots, where, model)

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        return await self._vectors.nearest(query, where, limit) if can_compare_vectors() else []

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        rows = await self._server.rows(_CHANGES, int(cursor or 0), limit, size=limit // 10)
        erased = list(dict.fromkeys(row[0].decode() for row in rows if row[-1]))
        return Changes(
            records_of(row for row in rows if not row[-1]), erased, str(rows[-1][-2] if rows else cursor or 0)
        )

    async def state(self, prefix: str = "") -> dict[str, str]:
        rows = await (self._state_batch([prefix]) if "\0" in prefix else self._state_reads.ask(prefix))
        return {key: value for key, value in rows if key.startswith(prefix)}

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        return bool(await self._server.change("recall_swap", key, old, new))

    async def _read_batch(self, batch: list[tuple[list[bytes], Sequence[str]]]) -> dict[str, Record]:
        ids, keys = (list(chain(*each)) for each in zip(*batch, strict=True))
        select = f"SELECT {RECORD} FROM $schema.recall_records"
        sql = f"{select} WHERE id = ANY ($1::bytea[]) UNION ALL {select} WHERE key = ANY ($2::text[])"
        rows = await self._server.rows(sql, ids, keys, size=(len(ids) + len(keys)) // 10)
        return {record.id: record for record in records_of(rows)}

    async def _hit_batch(self, batch: list[tuple[list[int], str | None]]) -> dict[int, Any]:
        docs, models = zip(*batch, strict=True)
        sql = (
            "SELECT doc, seq, id, slot, created_at, terms, model, CASE WHEN model = ANY ($2::text[]) THEN vectors END"
            " FROM $schema.recall_records WHERE doc = ANY ($1::integer[])"
        )
        return {row[0]: row for row in await self._server.rows(sql, list(chain(*docs)), list(set(models)))}

    async def _state_batch(self, prefixes: list[str]) -> list[Any]:
        sql = (
            "SELECT key, value FROM unnest($1::text[]) AS prefix, $schema.recall_state"
            " WHERE key >= prefix AND key < prefix || chr(1114111)"
        )
        return await self._server.rows(sql, list(set(prefixes)))

    async def _hits(self, condition: str, numbers: Sequence[int], where: Filter, model: str | None) -> list[Hit]:
        """The filter applies even to docs that passed it a moment ago: one may have moved to another scope since."""
        if not numbers:
            return []
        values = [model, numbers]
        sql = f"SELECT {HIT} FROM $schema.recall_records WHERE {condition} AND {passing(where, values)}"
        return hits_of(await self._server.rows(sql, *values))


def _vector_columns(vectors: Vectors | None) -> tuple[Any, ...]:
    return (*vectors, space_of(vectors), signs_of(vectors)) if vectors else (None,) * 5
