"""Creating a store, or checking the one that is there."""

from contextlib import suppress
from importlib.resources import files
from typing import Any

import asyncpg

from hanzo_recall.backends.postgres.server import FENCED, Server
from hanzo_recall.errors import BackendError, ConfigError
from hanzo_recall.plugins.protocol import FENCE, FORMAT

_OLDEST = 14
_SURVEY = """
SELECT current_setting('server_version_num')::integer / 10000 AS version,
    current_setting('server_encoding') AS encoding,
    EXISTS (SELECT FROM pg_namespace WHERE nspname = $1) AS has_schema,
    EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'recall_header') AS has_store,
    (SELECT extnamespace::regnamespace::text FROM pg_extension
        WHERE extname = 'vector' AND string_to_array(extversion, '.')::integer[] >= '{0,8}') AS pgvector
"""


async def prepare(server: Server, connection: Any) -> str | None:
    """Returns the quoted schema of pgvector, if the database has a version with iterative scans."""
    found = await connection.fetchrow(_SURVEY, server.schema)
    if found["version"] < _OLDEST or found["encoding"] != "UTF8":
        raise ConfigError(
            f"PostgreSQL at {server.address} is version {found['version']}, in {found['encoding']}."
            f" Use version {_OLDEST} or later, and a database made with ENCODING 'UTF8'."
        )
    if not found["has_store"]:
        # No `transaction()`: after a time-out, its rollback would wait for the server. The pool ends what is left.
        # IF NOT EXISTS fails when two race, and the extension is one for the database, so the lock is too.
        await connection.execute("BEGIN; SELECT pg_advisory_xact_lock(hashtext('hanzo-recall set-up'))")
        found = await connection.fetchrow(_SURVEY, server.schema)
        if not found["has_store"]:
            await _create(server, connection, with_schema=not found["has_schema"])
            found = await connection.fetchrow(_SURVEY, server.schema)
        await connection.execute("COMMIT")
    version = await connection.fetchval(server.sql("SELECT format FROM $schema.recall_header"))
    if version > FORMAT:
        raise BackendError(
            f"The store in PostgreSQL at {server.address} has format {version}, from a newer hanzo-recall; this one"
            f" reads up to {FORMAT}. Upgrade hanzo-recall. The store was left as it is."
        )
    pgvector: str | None = found["pgvector"]
    return pgvector


async def _create(server: Server, connection: Any, *, with_schema: bool) -> None:
    script = files(__package__).joinpath("schema.sql").read_text("utf-8")
    script = script.replace("$format", str(FORMAT)).replace("$fenced", FENCED).replace("$fence", FENCE)
    await connection.execute(server.sql("CREATE SCHEMA $schema;" * with_schema + script))
    # It takes a superuser, and the extension's files. Vector search works without it.
    await connection.execute("SAVEPOINT optional")
    with suppress(asyncpg.PostgresError):
        await connection.execute("CREATE EXTENSION IF NOT EXISTS vector; SAVEPOINT optional")
    await connection.execute("ROLLBACK TO optional")
