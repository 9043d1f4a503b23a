"""The folder or bucket: its tables, its locks, and what its errors mean to a user."""

import asyncio
import random
import re
import secrets
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from math import inf
from pathlib import Path

import lancedb
import pyarrow as pa

from hanzo_recall.addresses import public_address
from hanzo_recall.background.lease import file_lock
from hanzo_recall.errors import BackendError, ConfigError, Unavailable

ENGINE_ERRORS = (OSError, RuntimeError, ValueError)
"""LanceDB has no exception family of its own."""

_ANSWER_SECONDS = 5

# Lance does not flush by default, and it ignores `local_fsync` unless each table is given it.
_ALWAYS = {"new_table_enable_stable_row_ids": "true", "local_fsync": "true"}
_SHORT_TIMEOUTS = {"connect_timeout": "3s", "client_max_retries": "3", "client_retry_timeout": "3"}
_CLAIM, _CLAIM_SECONDS = "recall_claim_", 90
_CACHE_BYTES = 128 << 20
_SOURCE_LINE = re.compile(r",? (location: )?\S+\.rs:\d+:\d+")
_REFUSAL = re.compile(r"NoSuchBucket|AccessDenied|InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|status: 40[13]")
_FAULT = re.compile(
    r"Connection ?(refused|reset)|timed out|dns error|certificate|BadScheme|credentials?|conflict|not found"
    r"|status(:| code:) \d+|redirect|error sending request",
    re.IGNORECASE,
)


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
        given = {name: str(value).lower() if type(value) is bool else str(value) for name, value in options.items()}
        self._options = _SHORT_TIMEOUTS | given | _ALWAYS

    def short_timeout(self) -> asyncio.Timeout:
        """A limit for small requests, which tells an outage from long work."""
        return asyncio.timeout(_ANSWER_SECONDS if self.remote else None)

    async def connect(self) -> None:
        if not self.remote:
            Path(self.location).mkdir(mode=0o700, parents=True, exist_ok=True)
        # Not as a file: URI, for which Lance makes a second folder with a percent-encoded name.
        self._connection = await lancedb.connect_async(
            self.location,
            storage_options=self._options,
            session=lancedb.Session(_CACHE_BYTES, _CACHE_BYTES // 4),
        )

    async def table(self, name: str, schema: pa.Schema | None = None) -> lancedb.AsyncTable:
        """A new handle, which stays at its version until told to move. With a schema, a missing table is made."""
        if table := await self._open(name):
            return table
        if schema is None:
            raise OSError(f"the table {name} is not found")
        # Of two processes that create a table at once, Lance lets the slower overwrite it, rows and all.
        async with self._creation_lock() if self.remote else self.lock("create"):
            if not self.remote:
                # The folder above may be Hanzo's own, and open to others.
                Path(self.location, f"{name}.lance").mkdir(mode=0o700, exist_ok=True)
            return await self._open(name) or await self._connection.create_table(
                name, schema=schema, storage_options=self._options
            )

    async def _open(self, name: str) -> lancedb.AsyncTable | None:
        # A table also seems missing if a clean-up removes the version that was just listed as its latest.
        for _ in range(3):
            try:
                async with self.short_timeout():
                    return await self._connection.open_table(name, storage_options=self._options)
            except ENGINE_ERRORS as error:
                if "not found" not in str(error).lower():
                    raise
        return None

    @asynccontextmanager
    async def _creation_lock(self) -> AsyncIterator[None]:
        """A lock for S3: put up a claim, an empty table, and go ahead if no other is there. Else try again."""
        while True:
            began = time.time_ns()
            mine = f"{_CLAIM}{began}_{secrets.token_hex(4)}"
            await self._connection.create_table(mine, schema=pa.schema([("claim", pa.int8())]))
            try:
                claims = [name async for name in self._connection.list_tables() if name.startswith(_CLAIM)]
                recent = [name for name in claims if int(name.split("_")[2]) > began - _CLAIM_SECONDS * 10**9]
                if not [name for name in recent if name != mine and await self._open(name)]:
                    yield
                    return
            finally:
                with suppress(*ENGINE_ERRORS):
                    await asyncio.wait_for(self._connection.drop_table(mine), _ANSWER_SECONDS)
            await asyncio.sleep(random.uniform(0, 4) * (time.time_ns() - began) / 10**9)

    async def keep_only(self, prefix: str, names: Collection[str]) -> None:
        """Drop the other tables whose names have this prefix."""
        async for name in self._connection.list_tables():
            if name.startswith(prefix) and name not in names:
                await self._connection.drop_table(name)

    def remove_unfinished(self, name: str) -> None:
        """Remove the files that a killed process was writing. Lance never does."""
        if not self.remote:
            for file in Path(self.location, f"{name}.lance").rglob(".tmp*"):
                file.unlink(missing_ok=True)

    def lock(self, name: str) -> AbstractAsyncContextManager[None]:
        """Take turns with the other processes that use the folder. On S3, which has no locks, it does nothing."""
        file = Path(self.location, f"recall_{name}.lock")
        return nullcontext() if self.remote else file_lock(file, f"using {self.location}", wait=inf)

    def explain(self, error: BaseException) -> BackendError:
        endpoints = [value for name, value in self._options.items() if "endpoint" in name and self.remote]
        store = f"The LanceDB store {self.location}" + "".join(f" at {public_address(url)}" for url in endpoints)
        if isinstance(error, TimeoutError):
            cause = "the S3 endpoint" if self.remote else "the disk, and any stopped process that uses the store"
            return Unavailable(f"{store} did not answer in time. Check {cause}, then try again.")
        if not self.remote:
            reason = _SOURCE_LINE.sub("", str(error))[:400]
            return BackendError(f"{store} failed ({reason}). Check that the folder is writable and the disk has room.")
        # The engine's text quotes requests and replies, which can hold keys, so only known phrases are passed on.
        if refusal := _REFUSAL.search(str(error)):
            return BackendError(f"{store} refused us ({refusal[0]}). Check the bucket and the keys in storage_options.")
        reason = found[0] if (found := _FAULT.search(str(error))) else type(error).__name__
        return Unavailable(f"{store} failed to answer ({reason}). Check the S3 endpoint, then try again.")
