"""The service's view of the embedder: vectors when they can be had, and a notice when they cannot."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from typing import Any

from hanzo_recall.config.embedding import EmbeddingConfig
from hanzo_recall.embedding.backlog import Backlog
from hanzo_recall.embedding.loading import EXTRA, Loading, installed
from hanzo_recall.embedding.protocol import EmbeddingError, Rejected
from hanzo_recall.errors import BackendError, RecallError
from hanzo_recall.model.record import Vectors
from hanzo_recall.notices import notice
from hanzo_recall.plugins import installing
from hanzo_recall.routing.router import Progress, Router

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
RETRY_SECONDS = (1.0, 2.0, 5.0, 15.0, 30.0)
ANSWER_SECONDS = 5.0
"""How long a call waits for the vector of a short text."""
CATCH_UP_SECONDS = 1.0
"""How long a recall may spend on the backlog."""

_QUIET_SECONDS = 0.02
_CHARS_PER_SECOND = 5_000


class Meaning:
    """Reads its settings from `router.config.embedding`, which can change while the server runs."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._settings: EmbeddingConfig | None = None
        self._loading: Loading | None = None
        self._backlog: Backlog | None = None
        self._follower: asyncio.Task[None] | None = None
        self._failures = 0
        self._last_failure: str | None = None
        self._next_search = 0.0
        self._last_call = 0.0

    def follow(self) -> None:
        """Turn on the background work of a long-lived server: load the model, and embed what lacks vectors."""
        self._follower = self._follower or asyncio.create_task(self._follow(), context=Context())

    async def stop(self) -> None:
        """End the background work, and let go of the model."""
        follower, self._follower = self._follower, None
        if follower:
            follower.cancel()
            await asyncio.wait([follower])
        self._settings = None
        await self._unload()

    async def of_memories(self, texts: Sequence[str]) -> list[Vectors] | None:
        """One `Vectors` for each text, a vector for each of its parts. None while meaning is off."""
        return await self._encode(texts, query=False)

    async def of_queries(self, texts: Sequence[str]) -> list[Vectors] | None:
        """One `Vectors`, of a single vector, for each text. None while meaning is off."""
        vectors = await self._encode(texts, query=True)
        if vectors is not None and (backlog := await self._work()):
            # A server's first answer, too, should not depend on a race with its background work.
            if backlog.behind is None or (not self._follower and time.monotonic() > backlog.next_look):
                await self._catch_up_a_little(backlog)
            _tell_of(backlog)
        return vectors

    async def catch_up(self, progress: Progress | None = None) -> int:
        """Embed every memory that lacks vectors, unless another process is at it. Returns how many."""
        if loading := await self._current():
            await loading.wait(to_the_end=True)
        embedded = 0
        if backlog := await self._work():
            done, total = await backlog.count()
            while stepped := await self._step(backlog):
                embedded += stepped
                if progress:
                    progress(embedded, max(embedded, total - done))
            _tell_of(backlog)
        if loading and not loading.encoder:
            self._tell_off(loading)
        return embedded

    async def status(self) -> dict[str, Any]:
        """`state` is on, off, loading, downloading or failed."""
        loading = await self._ready()
        if not loading:
            absent = f"The `{EXTRA}` extra is not installed. {installing.hint(EXTRA)}"
            enabled = self._router.config.embedding.enabled
            return {"state": "off", "reason": absent if enabled else "embedding.enabled is false."}
        if not (backlog := await self._work()):
            return {"state": loading.state, "reason": loading.reason}
        embedded, total = await backlog.count()
        return {"state": "on", "model": backlog.encoder.name, "embedded": embedded, "total": total}

    async def _encode(self, texts: Sequence[str], *, query: bool) -> list[Vectors] | None:
        if not (loading := await self._ready()):
            return None
        if loading.encoder:
            seconds = ANSWER_SECONDS + sum(map(len, texts)) / _CHARS_PER_SECOND
            try:
                async with asyncio.timeout(seconds):
                    vectors = await loading.encoder.encode(texts, query=query)
            except Rejected as error:
                notice(f"Search by meaning is off for this text. {error}")
                return None
            except TimeoutError:
                loading.fail(EmbeddingError(f"The embedder gave no answer in {seconds:.0f} s. It will be tried again."))
            except Exception as error:  # noqa: BLE001 (An embedder is anyone's code.)
                loading.fail(error)
            else:
                self._failures, self._last_failure, self._last_call = 0, None, time.monotonic()
                return vectors
        self._tell_off(loading)
        return None

    def _tell_off(self, loading: Loading) -> None:
        reason = self._last_failure if self._last_failure and loading.failed_at is None else loading.reason
        notice(f"Search by meaning is off for now; saving and keyword search work. {reason}")

    async def _ready(self) -> Loading | None:
        """A call waits for the first attempt only, so that an outage slows down one call and not all."""
        loading = await self._current()
        if loading and not self._failures:
            await loading.wait()
        return loading

    async def _current(self) -> Loading | None:
        """The attempt that fits the settings now, or None if meaning is simply not in use."""
        config, now = self._router.config, time.monotonic()
        if config.embedding is not self._settings:
            changed, self._settings = config.embedding != self._settings, config.embedding
            if changed:
                self._failures, self._last_failure, self._next_search = 0, None, 0
                await self._unload()
        pause = RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS) - 1)]
        if self._loading and self._loading.failed_at is not None and now > self._loading.failed_at + pause:
            self._failures, self._last_failure, self._next_search = self._failures + 1, self._loading.reason, 0
            await self._unload()
        config = self._router.config
        if not self._loading and config.embedding.enabled and now >= self._next_search:
            # One who set up an embedder is told what is missing. A plain install hears nothing.
            if config.embedding.embedder or config.embedding.arguments() or installed(config.embedding.plugin):
                self._loading = Loading(config, awaits_download=not self._follower)
            else:
                self._next_search = now + POLL_SECONDS / 2
        return self._loading

    async def _unload(self) -> None:
        loading, backlog, self._loading, self._backlog = self._loading, self._backlog, None, None
        if backlog:
            with suppress(RecallError):
                await backlog.lease.release(backlog.store)
        if loading:
            await loading.close()

    async def _work(self) -> Backlog | None:
        if not (encoder := self._loading and self._loading.encoder):
            return None
        await self._router.start()
        if self._router.basic:
            return None
        if not self._backlog or self._backlog.encoder is not encoder:
            self._backlog = Backlog(encoder, self._router.store)
        self._backlog.store = self._router.store
        return self._backlog

    async def _step(self, backlog: Backlog) -> int:
        try:
            return await backlog.step()
        except BackendError:
            raise
        except Exception as error:  # noqa: BLE001 (An embedder is anyone's code.)
            if self._loading and self._loading.encoder is backlog.encoder:
                self._loading.fail(error)
            return 0

    async def _catch_up_a_little(self, backlog: Backlog) -> None:
        """A store that cannot be written, or a slow embedder, must not fail the recall."""
        deadline = time.monotonic() + CATCH_UP_SECONDS
        with suppress(BackendError, TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                while await self._step(backlog) and time.monotonic() < deadline:
                    pass
        if backlog.behind:
            backlog.next_look = time.monotonic() + 4 * CATCH_UP_SECONDS

    async def _follow(self) -> None:
        # Imports in a thread would slow the handshake. A call that needs the model starts it sooner.
        await asyncio.sleep(POLL_SECONDS / 10)
        while True:
            try:
                if loading := await self._current():
                    await loading.wait()
                while (backlog := await self._work()) and time.monotonic() > backlog.next_look:
                    await self._give_way()
                    if not await self._step(backlog) or await self._current() is not loading:
                        break
            except RecallError as error:
                log.info("Embedding will go on later: %s", error)
            await asyncio.sleep(POLL_SECONDS)

    async def _give_way(self) -> None:
        """Wait for a pause between calls, but not for ever."""
        deadline = time.monotonic() + POLL_SECONDS / 2
        await asyncio.sleep(0)
        while self._last_call + _QUIET_SECONDS > time.monotonic() < deadline:
            await asyncio.sleep(_QUIET_SECONDS)


def _tell_of(backlog: Backlog) -> None:
    if backlog.behind and backlog.lease.rival:
        notice(
            "Another process embeds this store with another model, so search by meaning misses memories here."
            " Give both the same `embedding` settings."
        )
    elif backlog.behind:
        notice("Some memories are not embedded yet, so only keywords find them. `hanzo-recall status` shows progress.")
