"""Vector search: the server picks a shortlist by Hamming distance between signs, and this process rescores it.

Signs make the tables the same with and without pgvector, for any model and size. Where pgvector is
present, an HNSW index over them takes the place of a scan.
"""

import logging
from contextlib import ExitStack
from typing import Any

import asyncpg
from pyroaring import BitMap

from hanzo_recall.backends import closest_hits, sign_digits
from hanzo_recall.backends.postgres.postings import Postings, of_space
from hanzo_recall.backends.postgres.rows import HIT, hits_of, passing
from hanzo_recall.backends.postgres.server import BEGIN, Server
from hanzo_recall.background.runner import Runner
from hanzo_recall.model.labels import digest
from hanzo_recall.model.record import Filter, Hit, Vectors

log = logging.getLogger(__name__)

EXACT = 1_000
"""Up to this many records are compared whole, with no shortlist."""
INDEXED = 30_000
"""From this many, an index beats a scan."""

_SHORTLIST = 8, 400
"""A multiple of the limit, and a minimum."""
_RETRY_SECONDS = 60

_SCAN_ONLY = f"""
SELECT {HIT} FROM (
    SELECT doc FROM $schema.recall_signs WHERE doc = ANY ($2::integer[]) AND space = $3
    GROUP BY doc ORDER BY min(bit_count(signs # (SELECT $4::text::bit varying))) LIMIT $5
) AS shortlist JOIN $schema.recall_records USING (doc) WHERE
"""
_SCAN_EXCEPT = f"""
SELECT {HIT} FROM (
    SELECT DISTINCT doc FROM (
        SELECT doc FROM $schema.recall_signs WHERE space = $3 AND doc NOT IN (SELECT unnest($2::integer[]))
        ORDER BY bit_count(signs # (SELECT $4::text::bit varying)) LIMIT $5
    ) AS parts
) AS shortlist JOIN $schema.recall_records USING (doc) WHERE
"""


def space_of(vectors: Vectors) -> str:
    return digest(vectors.model, str(vectors.dims))


def signs_of(vectors: Vectors) -> str:
    """A word of ones and zeros for each part."""
    return b" ".join(sign_digits(vectors.data, vectors.dims)).decode()


class VectorSearch:
    """`pgvector` is the quoted schema of the extension, if the database has it."""

    def __init__(self, server: Server, postings: Postings, pgvector: str | None) -> None:
        self._server, self._postings, self.pgvector = server, postings, pgvector
        self._indexed: set[str] = set()
        self.builds = Runner()

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        [allowed] = (await self._postings.select(where, [of_space(query)])).holders
        wanted = max(_SHORTLIST[0] * limit, _SHORTLIST[1])
        hits: list[Hit] = []
        if len(allowed) >= INDEXED and await self._has_index(query):
            hits = await self._by_index(query, where, wanted)
        elif len(allowed) > max(wanted, EXACT) and 2 * len(allowed) > allowed.max():
            # Reading the whole table beats looking up most of its rows.
            hits = await self._shortlist(_SCAN_EXCEPT, query, where, allowed.flip(0, allowed.max()), wanted)
        # Too few came back: pgvector gives up after a number of rows, or one long text's parts filled the shortlist.
        if len(hits) < min(len(allowed), wanted // 2):
            hits = await self._by_scan(query, where, allowed, wanted)
        return closest_hits(query, hits, limit)

    async def _by_scan(self, query: Vectors, where: Filter, allowed: BitMap, wanted: int) -> list[Hit]:
        if len(allowed) > max(wanted, EXACT):
            return await self._shortlist(_SCAN_ONLY, query, where, allowed, wanted)
        values = [query.model, list(allowed)]
        sql = f"SELECT {HIT} FROM $schema.recall_records WHERE doc = ANY ($2::integer[]) AND {passing(where, values)}"
        return hits_of(await self._server.rows(sql, *values))

    async def _shortlist(self, sql: str, query: Vectors, where: Filter, docs: BitMap, wanted: int) -> list[Hit]:
        values = [query.model, list(docs), space_of(query), signs_of(query), wanted]
        return hits_of(await self._server.rows(sql + passing(where, values), *values))

    async def _by_index(self, query: Vectors, where: Filter, wanted: int) -> list[Hit]:
        values: list[Any] = [query.model, signs_of(query), wanted]
        bits = f"bit({query.dims:d})"
        sql = (
            f"SELECT {HIT} FROM $schema.recall_signs JOIN $schema.recall_records USING (doc)"
            f" WHERE space = '{space_of(query)}' AND {passing(where, values)}"
            f" ORDER BY signs::{bits} OPERATOR({self.pgvector}.<~>) (SELECT $2::text::{bits}) LIMIT $3"
        )
        return list({hit.id: hit for hit in hits_of(await self._server.rows(sql, *values))}.values())

    async def _has_index(self, query: Vectors) -> bool:
        """If not, start building it. The first search does this, so that loading a new store stays quick."""
        space = space_of(query)
        if self.pgvector and space not in self._indexed and not self.builds.is_running(space):
            if await self._server.run(lambda connection: self._is_valid(connection, space)):
                self._indexed.add(space)
            else:
                self.builds.start(space, lambda: self._build(space, query.dims))
        return space in self._indexed

    async def _is_valid(self, connection: Any, space: str) -> bool:
        name = self._server.sql(f"$schema.recall_hnsw_{space}")
        return bool(
            await connection.fetchval("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass($1)", name)
        )

    async def _build(self, space: str, dims: int) -> float | None:
        """Returns when to try again, if another process is at it or it fails."""
        name, connections = f"recall_hnsw_{space}", ExitStack()
        try:
            # Behind a pooler only a transaction can hold a lock, and the build cannot run in one. So it takes two.
            guard = await self._server.connect()
            connections.callback(guard.terminate)
            locked = await guard.execute(
                f"{BEGIN} SET LOCAL idle_in_transaction_session_timeout = 0;"
                f" SELECT WHERE pg_try_advisory_xact_lock(hashtext('{self._server.schema}{name}'))"
            )
            if locked != "SELECT 1":
                return _RETRY_SECONDS
            connection = await self._server.connect()
            connections.callback(connection.terminate)
            if not await self._is_valid(connection, space):
                if not self._server.pooled:
                    await connection.execute("SET statement_timeout = 0")
                # A build that was cut short leaves an index that is not valid.
                for statement in (
                    f"DROP INDEX CONCURRENTLY IF EXISTS $schema.{name}",
                    f"CREATE INDEX CONCURRENTLY {name} ON $schema.recall_signs USING hnsw"
                    f" ((signs::bit({dims:d})) {self.pgvector}.bit_hamming_ops) WHERE space = '{space}'",
                ):
                    await connection.execute(self._server.sql(statement))
            self._indexed.add(space)
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            log.warning("PostgreSQL at %s did not build its vector index, so it scans: %s", self._server.address, error)
            return _RETRY_SECONDS
        finally:
            connections.close()
        return None
