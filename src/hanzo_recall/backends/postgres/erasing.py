"""Clearing erased text from PostgreSQL's files, where a deleted row stays until its table is rewritten.

The comment on the table recall_erased is the seq of the last erasure that a rewrite has cleared. So a rewrite that
had to be put off, or was interrupted, is done later by any process.
"""

import logging
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

import asyncpg

from hanzo_recall.backends.postgres.server import Server
from hanzo_recall.errors import BackendError
from hanzo_recall.notices import notice
from hanzo_recall.retrying import Attempts

log = logging.getLogger(__name__)

WAIT_SECONDS = 1.0
"""How long to wait for other transactions. While a rewrite waits for its lock, every other call waits behind it."""
CHECK_SECONDS = 60.0

_REWRITE = "VACUUM FULL $schema.recall_records, $schema.recall_postings"
# Behind a pooler, lock_timeout can be set only within a transaction. CLUSTER rewrites a table there; VACUUM cannot.
_REWRITES_POOLED = (
    "CLUSTER $schema.recall_records USING recall_records_pkey",
    "CLUSTER $schema.recall_postings USING recall_postings_recall_clip_block_idx",
)
# No row if every erasure is cleared. A rewrite keeps the rows that an older transaction, such as a backup, can see.
_PENDING = """
SELECT seq, megabytes, owned, EXISTS (
    SELECT FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND (age(backend_xid) > last.age
        OR age(backend_xmin) >= last.age AND coalesce(datname, current_database()) = current_database())
) AS visible
FROM (SELECT seq, age(xmin) FROM $schema.recall_erased ORDER BY seq DESC LIMIT 1) AS last, (
    SELECT sum(pg_total_relation_size(oid))::bigint >> 20 AS megabytes,
        bool_and(pg_has_role(relowner, 'USAGE')) AS owned
    FROM pg_class WHERE oid IN ('$schema.recall_records'::regclass, '$schema.recall_postings'::regclass)
) AS tables
WHERE seq::text IS DISTINCT FROM obj_description('$schema.recall_erased'::regclass, 'pg_class')
"""


class Rewriter:
    """Tables of `up_to_mb` or more are left for their owner to rewrite."""

    def __init__(self, server: Server, up_to_mb: int | None) -> None:
        self._server, self._up_to_mb, self._next_check = server, up_to_mb, 0.0

    async def after_erase(self) -> None:
        if not await self._rewrite(wait=WAIT_SECONDS):
            advice = self._server.sql(
                "Erased text stays in PostgreSQL's files for now. A later write by their owner clears it, once no older"
                f" transaction is open and unless rewrite_mb forbids it. Or run: {_REWRITE}"
            )
            log.info("%s", advice)
            notice(advice)

    async def after_write(self) -> None:
        if monotonic() >= self._next_check:
            await self._rewrite(wait=0)

    async def _rewrite(self, wait: float) -> bool:
        """Whether the files are now clear. The change itself has been made, so a failure here raises nothing."""
        self._next_check = monotonic() + CHECK_SECONDS
        with suppress(BackendError):
            async for _ in Attempts(pause=0.05, seconds=wait):
                if not (pending := await self._server.rows(_PENDING)):
                    return True
                [(seq, megabytes, owned, visible)] = pending
                if not owned or (self._up_to_mb is not None and megabytes >= self._up_to_mb):
                    break
                if not visible:
                    return await self._server.run(partial(self._vacuum, seq), size=megabytes * 20)
        return False

    async def _vacuum(self, seq: int, connection: Any) -> bool:
        limit, done = f"lock_timeout = {WAIT_SECONDS * 1000:.0f}", False
        if self._server.pooled:
            statements = [f"SET LOCAL {limit}; {rewrite}" for rewrite in _REWRITES_POOLED]
        else:
            statements = [f"SET {limit}", _REWRITE]
        with suppress(asyncpg.PostgresError):
            for statement in *statements, f"COMMENT ON TABLE $schema.recall_erased IS '{seq}'":
                await connection.execute(self._server.sql(statement))
            done = True
        if not self._server.pooled:
            await connection.execute("RESET lock_timeout")
        return done
