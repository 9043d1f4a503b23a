"""Clearing erased text from the files. A deleted row stays there until its table is rewritten."""

import logging
from contextlib import suppress
from typing import Any

import asyncpg

from hanzo_recall.backends.postgres.server import Server
from hanzo_recall.errors import BackendError
from hanzo_recall.notices import notice

log = logging.getLogger(__name__)

LOCK_WAIT = "1s"
"""While a rewrite waits for its lock, as behind a backup, every other call waits behind it."""

_SURVEY = """
SELECT sum(pg_total_relation_size(oid))::bigint >> 20, bool_and(pg_has_role(relowner, 'USAGE'))
FROM pg_class WHERE oid = ANY ($1::text[]::regclass[])
"""


async def scrub(server: Server, up_to_mb: int) -> None:
    """Rewrite the tables that hold text if they are small enough to hold everyone up for, or else say how to."""
    tables = [server.sql(f"$schema.recall_{name}") for name in ("records", "postings")]
    statement = f"VACUUM FULL {', '.join(tables)}"

    async def rewrite(connection: Any) -> bool:
        done = False
        await connection.execute(f"SET lock_timeout = '{LOCK_WAIT}'")
        with suppress(asyncpg.PostgresError):
            done = bool(await connection.execute(statement))
        await connection.execute("RESET lock_timeout")
        return done

    # The records are gone either way, so a failure here must not fail the call.
    with suppress(BackendError):
        [(megabytes, owned)] = await server.rows(_SURVEY, tables)
        if owned and megabytes < up_to_mb and await server.run(rewrite, size=megabytes * 20):
            return
    advice = f"Erased text stays in PostgreSQL's files until their owner runs: {statement}"
    log.info("%s", advice)
    notice(advice)
