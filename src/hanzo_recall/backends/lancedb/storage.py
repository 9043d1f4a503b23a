"""The folder or bucket: its tables, its locks, and what its errors mean to a user."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import lancedb
import pyarrow as pa
from filelock import FileLock, Timeout

from hanzo_recall.errors import BackendError, ConfigError, Unavailable

ENGINE_ERRORS = (OSError, RuntimeError, ValueError)
"""LanceDB has no exception family of its own."""

ANSWER_SECONDS = 5

# Lance does not flush by default, and it ignores `local_fsync` unless the folder is given as a URI.
_ALWAYS = {"new_table_enable_stable_row_ids": "true", "local_fsync": "true"}
_IMPATIENT = {"connect_timeout": "3s", "client_max_retries": "1", "client_retry_timeout": "3"}
_CACHE_BYTES = 128 << 20
_SECRET = re.compile("key|secret|token|password", re.IGNORECASE)
_NOISE = re.compile(r"<\?xml.*|(?<=//)[^/\s]*@|,? (location: )?\S+\.rs:\d+:\d+", re.DOTALL)


class Storage:
    def __init__(self, path: str, options: Mapping[str, object]) -> None:
        self.remote = "://" in path
        if self.remote and not re.fullmatch(r"s3://[\w.-]+(/[^?#]*)?", path):
            raise ConfigError(
                "The LanceDB path must be a folder or s3://BUCKET/PREFIX. Put keys and the endpoint in storage_options."
            )
        if not isinstance(options, Mapping):
            raise ConfigError('The LanceDB storage_options must be an object, like {"region": "eu-west-1"}.')
        self.location = path if self.remote else str(Path(path).expanduser().absolute())
        self._options = {
            name: str(value).lower() if type(value) is bool else str(value) for name, value in options.items()
        }

    async def connect(self) -> None:
        if not self.remote:
            Path(self.location).mkdir(mode=0o700, parents=True, exist_ok=True)
        self._connection = await lancedb.connect_async(
            self.location if self.remote else Path(self.location).as_uri(),
            storage_options=_IMPATIENT | self._options | _ALWAYS,
            session=lancedb.Session(_CACHE_BYTES, _CACHE_BYTES // 4),
        )

    async def table(self, name: str, schema: pa.Schema | None = None) -> lancedb.AsyncTable:
        """A new handle, which stays at its version until told to move. With a schema, a missing table is made."""
        try:
            return await self._connection.open_table(name)
        except ValueError:
            if schema is None:
                raise
        async with self.lock("create"):
            if not self.remote:
                # The folder above may be Hanzo's own, and open to others.
                Path(self.location, f"{name}.lance").mkdir(mode=0o700, exist_ok=True)
            return await self._connection.create_table(name, schema=schema, exist_ok=True)

    @asynccontextmanager
    async def lock(self, name: str) -> AsyncIterator[None]:
        """Take turns with other processes, which saves wasted work. S3 has no locks, so nothing relies on it."""
        if self.remote:
            yield
            return
        lock = FileLock(Path(self.location, f"recall_{name}.lock"), mode=0o600, blocking=False)
        while not lock.is_locked:
            try:
                lock.acquire()
            except Timeout:
                await asyncio.sleep(0.003)
        try:
            yield
        finally:
            lock.release()

    def explain(self, error: BaseException) -> BackendError:
        store = f"The LanceDB store {self.location}"
        if isinstance(error, TimeoutError):
            cause = "the S3 endpoint" if self.remote else "the disk, and any stopped process that uses the store"
            return Unavailable(f"{store} did not answer in time. Check {cause}, then try again.")
        reason = str(error)
        for name, value in self._options.items():
            if value and _SECRET.search(name):
                reason = reason.replace(value, "***")
        reason = _NOISE.sub("", reason)[:400]
        if not self.remote:
            return BackendError(f"{store} failed ({reason}). Check that the folder is writable and the disk has room.")
        if re.search("40[13] (Unauthorized|Forbidden)|NoSuchBucket", str(error)):
            return BackendError(f"{store} refused the request ({reason}). Check the bucket and storage_options.")
        return Unavailable(f"{store} cannot be reached ({reason}). Check the S3 endpoint, then try again.")
