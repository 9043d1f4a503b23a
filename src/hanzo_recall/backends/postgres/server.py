"""The pool of connections: time limits, retries, and what the server's errors mean to a user."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from uuid import uuid4

import asyncpg

from hanzo_recall.backends.postgres.address import URL, read_address
from hanzo_recall.errors import BackendError, ConfigError, Fenced, InvalidInput, Unavailable
from hanzo_recall.plugins.protocol import FENCE
from hanzo_recall.retrying import Attempts

T = TypeVar("T")

FENCED = "HRFEN"
"""The SQLSTATE that our functions raise while the store is fenced."""

# Each query is written for one index. These settings make the planner use it even while the store is empty,
# since that plan is kept as the store grows.
_PLANNER = {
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
# A pooler gives its clients a made-up process id. So this sets nothing, and returns no row, in a shared session.
_SET_UP_OWN_SESSION = (
    "SELECT set_config('default_transaction_isolation', 'read committed', false), "
    + ", ".join(f"set_config('{name}', '{value}', false)" for name, value in _PLANNER.items())
    + " WHERE pg_backend_pid() = {pid:d}"
)
BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED;"
_BEGIN_POOLED = BEGIN + "".join(f"SET LOCAL {name} = '{value}';" for name, value in _PLANNER.items())
# asyncpg sets jit for the whole session when it looks up a type.
_COMMIT_POOLED = "RESET jit; COMMIT"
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
    """In the SQL that it runs, `$schema` stands for the quoted name of the schema.

    `pooled` is known once a connection has been made. It means that each transaction may run in another session,
    shared with other programs, so no setting, lock or prepared statement may outlive its transaction.
    """

    def __init__(self, url: str, schema: str, pool_size: int, timeout: float) -> None:
        if not re.fullmatch(r"[\w-]{1,63}", schema, re.ASCII):
            raise ConfigError(f"{_PLACE}.schema must be 1 to 63 ASCII letters, digits, hyphens or underscores.")
        if type(pool_size) is not int or not 1 <= pool_size <= 1_000:
            raise ConfigError(f"{_PLACE}.pool_size must be a whole number from 1 to 1,000.")
        if type(timeout) not in (int, float) or not 0 < timeout <= 600:
            raise ConfigError(f"{_PLACE}.timeout must be a number of seconds, above 0 and up to 600.")
        self._dsn, self.address, self._connect_timeout, self.pooled = read_address(url)
        self.schema, self.timeout, self._pool_size = schema, timeout, pool_size
        self._pool: asyncpg.Pool[Any] | None = None
        # Changes take turns on the server. More of them there would only keep connections from readers.
        self._writers = asyncio.Semaphore(2)

    async def open(self) -> None:
        """It connects on demand, and drops idle connections, since every client may run a process of its own."""
        if self._pool is None:
            self._pool = await asyncpg.create_pool(
                connect=lambda *_, **__: self._connect_for_pool(),
                min_size=0,
                max_size=self._pool_size,
                max_inactive_connection_lifetime=60,
                reset=_keep_session,
            )

    def close(self) -> None:
        # `pool.close()` would wait for a server that may never answer.
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.terminate()

    def sql(self, text: str) -> str:
        return text.replace("$schema", f'"{self.schema}"')

    async def rows(self, sql: str, *values: Any, size: int = 0) -> list[Any]:
        async def fetch(connection: Any) -> Any:
            if not self.pooled:
                return await connection.fetch(self.sql(sql), *values)
            await connection.execute(_BEGIN_POOLED)
            try:
                found = await connection.fetch(self.sql(sql), *values)
            except _FAILURES:
                if not _is_closed(connection):
                    await connection.execute("ROLLBACK")
                raise
            await connection.execute(_COMMIT_POOLED)
            return found

        rows: list[Any] = await self.run(fetch, size=size)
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
        seconds = self._connect_timeout or self.timeout
        try:
            return await asyncpg.connect(self._dsn, timeout=seconds, statement_cache_size=0 if self.pooled else 100)
        except TimeoutError:
            raise ConnectionError(f"it did not answer within {seconds:g} s") from None

    async def _connect_for_pool(self) -> "asyncpg.Connection[Any]":
        """The settings are not sent with the login, where a pooler would refuse or drop them."""
        if not self.pooled:
            connection, direct = await self.connect(), False
            try:
                status = await connection.execute(_SET_UP_OWN_SESSION.format(pid=connection.get_server_pid()))
                direct = status == "SELECT 1"
            finally:
                if not direct:
                    connection.terminate()
            if direct:
                return connection
            self.pooled = True
        return await self.connect()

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
            case ssl.SSLCertVerificationError():
                return ConfigError(
                    f"The certificate of {server} is not trusted ({error.verify_message}). Check the host's name. If"
                    f" its provider has an authority of its own, download that certificate and add sslrootcert=FILE"
                    f" to {URL}."
                )
            case ssl.SSLError() if error.library in ("X509", "PEM") or "PEM lib" in said:
                return ConfigError(f"A certificate or key that {URL} names cannot be used ({said}). Give a PEM file.")
            case ConnectionError() if "rejected SSL upgrade" in said:
                return ConfigError(f"{server} offers no TLS, which {URL} asks for. Turn it on there.")
            # PgBouncer gives all its errors one code, so these go by their text.
            case asyncpg.PostgresError() if re.match("unsupported startup param|unrecognized configuration", said):
                return ConfigError(f"{server} refused an option ({said}). Remove it from {URL}.")
            case asyncpg.ProtocolViolationError() if re.search("authentication failed|no such (user|database)", said):
                return ConfigError(f"{server} refused the login ({said}). Check the login and database in {URL}.")
            case _ if isinstance(error, _TRANSIENT):
                return Unavailable(f"{server} is not available ({said}). Check that it is running, then try again.")
            case asyncpg.InvalidAuthorizationSpecificationError():
                return ConfigError(f"{server} refused the login ({said}). Check the user and password in {URL}.")
            case asyncpg.InvalidCatalogNameError():
                return ConfigError(f"{server} has no such database. Create it, or correct {URL}.")
            case asyncpg.InsufficientPrivilegeError():
                return ConfigError(
                    f"{server} refused us ({said}). Make the user in {URL} the owner of the schema"
                    f" {self.schema}, or grant it CREATE on the database."
                )
            case asyncpg.ReadOnlySQLTransactionError():
                return Unavailable(f"{server} is read-only. Point {URL} at the primary server.")
            case asyncpg.DiskFullError():
                return BackendError(f"{server} has a full disk. Nothing was changed. Free some space and try again.")
            case asyncpg.CharacterNotInRepertoireError():
                return InvalidInput("PostgreSQL cannot store a NUL character in a name. Remove it.")
            case asyncpg.ClientConfigurationError():
                return ConfigError(f"{URL} has an option that is not valid. Compare it with libpq's manual.")
            case ValueError() if not isinstance(error, asyncpg.InterfaceError):
                # The parser's message would quote the address.
                return ConfigError(f"{URL} cannot be read. Write it like postgresql://user:password@host/db.")
        return BackendError(f"{server} failed ({said}). See the server's log, then run `hanzo-recall doctor`.")


async def _keep_session(connection: object) -> None:
    """Replaces the pool's reset of a session, which costs a round trip. We leave no state in one."""


def _is_closed(connection: Any) -> bool:
    try:
        return bool(connection.is_closed())
    except asyncpg.InterfaceError:  # The pool has already taken it back.
        return True
