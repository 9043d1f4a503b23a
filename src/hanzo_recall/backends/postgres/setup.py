"""Creating a store, or checking the one that is there."""

from contextlib import suppress
from importlib.resources import files
from typing import Any

import asyncpg

from hanzo_recall.backends.postgres.server import BEGIN, FENCED, Server
from hanzo_recall.errors import ConfigError
from hanzo_recall.plugins.protocol import FORMAT, FORMAT_1_FENCE, check_format

_OLDEST = 14
_SURVEY = """
SELECT current_setting('server_version_num')::integer / 10000 AS version,
    current_setting('server_encoding') AS encoding,
    EXISTS (SELECT FROM pg_namespace WHERE nspname = $1) AS has_schema,
    EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'recall_header') AS has_store,
    EXISTS (SELECT FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
        WHERE nspname = $1 AND proname = 'recall_begin' AND prosrc LIKE '%hanzo_recall.token%') AS has_fences,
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
    if found["has_store"]:
        await _check_format(server, connection)
    if not found["has_fences"]:
        # No `transaction()`: after a time-out, its rollback would wait for the server. The pool ends what is left.
        # IF NOT EXISTS fails when two race, and the extension is one for the database, so the lock is too.
        await connection.execute(f"{BEGIN} SELECT pg_advisory_xact_lock(hashtext('hanzo-recall set-up'))")
        found = await connection.fetchrow(_SURVEY, server.schema)
        if not found["has_store"]:
            await _create(server, connection, with_schema=not found["has_schema"])
        await _check_format(server, connection)
        await connection.execute(server.sql(_script("fence.sql")))
        found = await connection.fetchrow(_SURVEY, server.schema)
        await connection.execute("COMMIT")
    pgvector: str | None = found["pgvector"]
    return pgvector


async def _check_format(server: Server, connection: Any) -> None:
    found = await connection.fetchval(server.sql("SELECT format FROM $schema.recall_header"))
    check_format(found, f"The store in PostgreSQL at {server.address}")


def _script(name: str) -> str:
    script = files(__package__).joinpath(name).read_text("utf-8")
    return script.replace("$format", str(FORMAT)).replace("$fenced", FENCED).replace("$fence", FORMAT_1_FENCE)


async def _create(server: Server, connection: Any, *, with_schema: bool) -> None:
    await connection.execute(server.sql("CREATE SCHEMA $schema;" * with_schema + _script("schema.sql")))
    # It takes a superuser, and the extension's files. Vector search works without it.
    await connection.execute("SAVEPOINT optional")
    with suppress(asyncpg.PostgresError):
        await connection.execute("CREATE EXTENSION IF NOT EXISTS vector; SAVEPOINT optional")
    await connection.execute("ROLLBACK TO optional")
