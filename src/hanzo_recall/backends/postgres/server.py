"""The pool of connections: time limits, retries, and what the server's errors mean to a user."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from uuid import uuid4

import asyncpg

from hanzo_recall.addresses import parse_address, public_address
from hanzo_recall.errors import BackendError, ConfigError, Fenced, InvalidInput, Unavailable
from hanzo_recall.plugins.protocol import FENCE
from hanzo_recall.retrying import Attempts

T = TypeVar("T")

FENCED = "HRFEN"
"""The SQLSTATE that our functions raise while the store is fenced."""

# Each query is written for one index. These settings make the planner use it even while the store is empty,
# since that plan is kept as the store grows.
_SESSION = {
    "application_name": "hanzo-recall",
    "default_transaction_isolation": "read committed",
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "max_parallel_workers_per_gather": "0",
    "jit": "off",
    "hnsw.iterative_scan": "relaxed_order",
    "hnsw.ef_search": "1000",
}
_TRANSIENT = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.TooManyConnectionsError,
    asyncpg.TransactionRollbackError,
    asyncpg.LockNotAvailableError,
)
_FAILURES = (OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
_PLACE = "backend_configs.postgres"


class _Lost(Exception):
    """The connection ended under a call, so the call may or may not have taken effect."""


class Server:
    """In the SQL that it runs, `$schema` stands for the quoted name of the schema."""

    def __init__(self, url: str, schema: str, pool_size: int, timeout: float) -> None:
        if not re.fullmatch(r"[\w-]{1,63}", schema, re.ASCII):
            raise ConfigError(f"{_PLACE}.schema must be 1 to 63 ASCII letters, digits, hyphens or underscores.")
        if type(pool_size) is not int or not 1 <= pool_size <= 1_000:
            raise ConfigError(f"{_PLACE}.pool_size must be a whole number from 1 to 1,000.")
        if type(timeout) not in (int, float) or not 0 < timeout <= 600:
            raise ConfigError(f"{_PLACE}.timeout must be a number of seconds, above 0 and up to 600.")
        self.schema, self.timeout, self.address = schema, timeout, _address(url)
        self._url, self._pool_size = url, pool_size
        self._pool: asyncpg.Pool[Any] | None = None
        # Changes take turns on the server. More of them there would only keep connections from readers.
        self._writers = asyncio.Semaphore(2)

    async def open(self) -> None:
        """It connects on demand, and drops idle connections, since every client may run a process of its own."""
        if self._pool is None:
            self._pool = await asyncpg.create_pool(
                self._url,
                min_size=0,
                max_size=self._pool_size,
                max_inactive_connection_lifetime=60,
                reset=_keep_session,
                server_settings=_SESSION,
            )

    def close(self) -> None:
        # `pool.close()` would wait for a server that may never answer.
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.terminate()

    def sql(self, text: str) -> str:
        return text.replace("$schema", f'"{self.schema}"')

    async def rows(self, sql: str, *values: Any, size: int = 0) -> list[Any]:
        rows: list[Any] = await self.run(lambda connection: connection.fetch(self.sql(sql), *values), size=size)
        return rows

    async def change(self, function: str, *values: Any, token: str = "", size: int = 0) -> list[int]:
        """Call a function of schema.sql. Its ticket, an idempotency key, makes it safe to send again."""
        places = ", ".join(f"${at + 2}" for at in range(len(values) + 1))
        settings = f"set_config('hanzo_recall.fence', '{FENCE}', true), set_config('hanzo_recall.token', $1, true)"
        sql = f"WITH settings AS MATERIALIZED (SELECT {settings}) SELECT $schema.{function}({places}) FROM settings"
        try:
            async with self.in_time(size), self._writers:
                [(answer,)] = await self.rows(sql, token, uuid4(), *values, size=size)
        except Unavailable as error:
            raise Unavailable(f"{error} The change may or may not have been saved; repeating it is safe.") from None
        return list(answer)

    async def run(self, work: Callable[[Any], Awaitable[T]], *, size: int = 0) -> T:
        """Do work that is safe to repeat. Each thousand of `size` adds one more time limit."""
        async with self.in_time(size):
            async for attempt in Attempts(pause=0.03):
                try:
                    return await self._attempt(work)
                except _Lost:
                    continue
                except _FAILURES as error:
                    # A server that is simply down is reported at once. One that dropped us may be restarting.
                    if not attempt or not isinstance(error, _TRANSIENT):
                        raise self._explain(error) from None
        raise AssertionError("Attempts without a time limit never end.")

    @asynccontextmanager
    async def in_time(self, size: int = 0) -> AsyncIterator[None]:
        seconds = self.timeout * (1 + size // 1_000)
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise Unavailable(
                f"PostgreSQL at {self.address} did not answer within {seconds:g} s."
                f" Check the server, or raise {_PLACE}.timeout."
            ) from None

    async def connect(self) -> "asyncpg.Connection[Any]":
        """A connection outside the pool, for long work."""
        return await asyncpg.connect(self._url, timeout=self.timeout)

    async def _attempt(self, work: Callable[[Any], Awaitable[T]]) -> T:
        if (pool := self._pool) is None:
            raise BackendError(f"The PostgreSQL store at {self.address} is closed. Call initialize() first.")
        connection = await pool.acquire()
        try:
            return await work(connection)
        except asyncio.CancelledError:
            # The pool would wait for the server to confirm the cancellation.
            if not _is_closed(connection):
                connection.terminate()
            raise
        except _FAILURES as error:
            if _is_closed(connection):
                raise _Lost from error
            if isinstance(error, OSError | asyncpg.PostgresConnectionError | asyncpg.InternalClientError):
                connection.terminate()
                raise _Lost from error
            raise
        finally:
            await pool.release(connection)

    def _explain(self, error: Exception) -> Exception:
        server = f"PostgreSQL at {self.address}"
        # Without its detail, which may quote a row.
        said = (getattr(error, "message", None) or str(error)).partition("\n")[0][:300]
        match error:
            case asyncpg.PostgresError(sqlstate=state) if state == FENCED:
                return Fenced(f"The store in {server} has handed over to another backend.")
            case _ if isinstance(error, _TRANSIENT):
                return Unavailable(f"{server} is not available ({said}). Check that it is running, then try again.")
            case asyncpg.InvalidAuthorizationSpecificationError():
                return ConfigError(f"{server} refused the login ({said}). Check the user and password in {_PLACE}.url.")
            case asyncpg.InvalidCatalogNameError():
                return ConfigError(f"{server} has no such database. Create it, or correct {_PLACE}.url.")
            case asyncpg.InsufficientPrivilegeError():
                return ConfigError(
                    f"{server} refused us ({said}). Make the user in {_PLACE}.url the owner of the schema"
                    f" {self.schema}, or grant it CREATE on the database."
                )
            case asyncpg.ReadOnlySQLTransactionError():
                return Unavailable(f"{server} is read-only. Point {_PLACE}.url at the primary server.")
            case asyncpg.DiskFullError():
                return BackendError(f"{server} has a full disk. Nothing was changed. Free some space and try again.")
            case asyncpg.CharacterNotInRepertoireError():
                return InvalidInput("PostgreSQL cannot store a NUL character in a name. Remove it.")
            case asyncpg.ClientConfigurationError():
                return ConfigError(f"{_PLACE}.url has an option that is not valid. Compare it with libpq's manual.")
            case ValueError() if not isinstance(error, asyncpg.InterfaceError):
                # The parser's message would quote the address.
                return ConfigError(f"{_PLACE}.url cannot be read. Write it like postgresql://user:password@host/db.")
        return BackendError(f"{server} failed ({said}). See the server's log, then run `hanzo-recall doctor`.")


async def _keep_session(connection: object) -> None:
    """Replaces the pool's reset of a session, which costs a round trip. We leave no state in one."""


def _is_closed(connection: Any) -> bool:
    try:
        return bool(connection.is_closed())
    except asyncpg.InterfaceError:  # The pool has already taken it back.
        return True


def _address(url: str) -> str:
    parts = parse_address(url, ("postgres", "postgresql"))
    # asyncpg ends the password at its first @.
    if not parts or parts.netloc.count("@") > 1:
        raise ConfigError(
            f"{_PLACE}.url cannot be read. Write it like postgresql://user:password@host:5432/database,"
            " and percent-encode any @, /, ? or # in the password."
        )
    return public_address(url)
