"""The service's view of the embedder: vectors when they can be had, and a notice when they cannot."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

from hanzo_recall.embedding.backlog import Backlog, progress_of
from hanzo_recall.embedding.loading import EXTRA, Attempt, Loader
from hanzo_recall.embedding.protocol import EmbeddingError, Rejected
from hanzo_recall.errors import BackendError
from hanzo_recall.model.record import Vectors
from hanzo_recall.notices import notice
from hanzo_recall.plugins.scanning import Progress
from hanzo_recall.routing.fence import config_identity, machine
from hanzo_recall.routing.router import Router

POLL_SECONDS = 1.0
"""How often a server looks for memories to embed. An idle one looks a fifth as often."""
CATCH_UP_SECONDS = 1.0
"""How long a recall may spend on the backlog."""

_IDLE_AFTER_SECONDS = 10
_QUIET_SECONDS = 0.02
_GIVE_WAY_SECONDS = 0.5
_CHARS_PER_SECOND = 5_000


class Meaning:
    """Reads its settings from `router.config.embedding`, which can change while the server runs."""

    def __init__(self, router: Router) -> None:
        self.catches_up = True
        """Whether a query may first spend some time on the backlog. A hook has none to spare."""
        self._router = router
        self._loader = Loader(router)
        self._backlogs: list[Backlog] = []
        self._last_call = 0.0
        self._answered: Attempt | None = None
        self._next_catch_up = 0.0

    def follow(self) -> None:
        """Turn on the background work of a long-lived server: load the model, and embed what lacks vectors."""
        self._loader.serving, self._last_call = True, time.monotonic()
        # Imports in a thread would slow the handshake. A call that needs the model starts it sooner.
        self._router.runner.start("Embedding", self._embed_backlog, delay=POLL_SECONDS / 10)

    async def stop(self) -> None:
        """Let go of the model. Call it once the runner has stopped."""
        self._answered = None
        await self._track(None)
        await self._loader.close()

    async def of_memories(self, texts: Sequence[str]) -> list[Vectors] | None:
        """One `Vectors` for each text, a vector for each of its parts. None while meaning is off."""
        attempt = await self._loader.current()
        if not attempt or not (vectors := await self._encode(attempt, texts, query=False)):
            return None
        with suppress(BackendError):
            for backlog in await self._track(attempt):
                if not backlog.choice_read:
                    await backlog.read_choice()
        return vectors

    async def of_queries(self, texts: Sequence[str]) -> list[Vectors] | None:
        """One `Vectors`, of a single vector, for each text. None while meaning is off."""
        attempt = await self._loader.current()
        if not attempt or not (vectors := await self._encode(attempt, texts, query=True)):
            return None
        due = attempt is not self._answered or (not self._loader.serving and time.monotonic() >= self._next_catch_up)
        if due and self.catches_up:
            self._answered = attempt
            await self._catch_up_a_little(attempt)
        self._notice_backlog()
        return vectors

    async def catch_up(self, progress: Progress | None = None) -> int:
        """Embed every memory that lacks vectors, unless another process is at it. Returns how many."""
        if not (attempt := await self._loader.current()):
            return 0
        await attempt.wait(to_the_end=True)
        embedded, total = await self._count(attempt)
        done = 0
        async for count in self._steps(attempt, requested=True):
            done += count
            if progress:
                progress(done, max(done, total - embedded))
        if attempt.encoder:
            self._notice_backlog()
        else:
            _notice_off(attempt)
        return done

    async def status(self) -> dict[str, Any]:
        """`state` is on, off, loading, downloading or failed."""
        if not (attempt := await self._loader.current()):
            absent = f"To add it, run `hanzo-recall enable {EXTRA} --install`."
            enabled = self._router.config.embedding.enabled
            return {"state": "off", "reason": absent if enabled else "embedding.enabled is false."}
        await attempt.wait()
        if not (encoder := attempt.encoder):
            return {"state": attempt.state, "reason": attempt.reason}
        embedded, total = await self._count(attempt)
        return {"state": "on", "model": encoder.name, "embedded": embedded, "total": total}

    async def _encode(self, attempt: Attempt, texts: Sequence[str], *, query: bool) -> list[Vectors] | None:
        await attempt.wait()
        if attempt.encoder:
            seconds = attempt.seconds + sum(map(len, texts)) / _CHARS_PER_SECOND
            try:
                async with asyncio.timeout(seconds):
                    vectors = await attempt.encoder.encode(texts, query=query)
            except Rejected as error:
                notice(f"Search by meaning is off for this text. {error}")
                return None
            except TimeoutError:
                attempt.fail(EmbeddingError(f"The embedder gave no answer in {seconds:.0f} s. It will be tried again."))
            except EmbeddingError as error:
                attempt.fail(error)
            else:
                attempt.failures, self._last_call = 0, time.monotonic()
                return vectors
        _notice_off(attempt)
        return None

    def _notice_backlog(self) -> None:
        if any(each.other_model for each in self._backlogs):
            notice(
                "This store is embedded with another model, so search by meaning misses memories here. Give all its"
                " users the same `embedding` settings, or embed it again with `hanzo-recall enable memory`."
            )
        elif any(each.behind for each in self._backlogs):
            advice = "That is under way." if self._loader.serving else "`hanzo-recall enable memory` embeds them all."
            notice("Some memories are not embedded yet, so only keywords find them. " + advice)

    async def _track(self, attempt: Attempt | None) -> list[Backlog]:
        """The backlog of each store that takes writes, for this attempt's model."""
        encoder = attempt.encoder if attempt else None
        if encoder:
            await self._router.start()
        pairs = [(encoder, store) for store in self._router.writers] if encoder and not self._router.basic else []
        before = {(each.encoder, each.store): each for each in self._backlogs}
        self._backlogs = [before.pop(pair) if pair in before else Backlog(*pair, self._user()) for pair in pairs]
        for ended in before.values():
            await ended.close()
        return self._backlogs

    def _user(self) -> str:
        return config_identity(self._router.config, "embedding") or machine()

    async def _count(self, attempt: Attempt) -> tuple[int, int]:
        """Asking every store also opens the scope owners, so that their backlogs are seen."""
        await self._router.start()
        if not (encoder := attempt.encoder) or self._router.basic:
            return 0, 0
        return await progress_of(self._router.store, encoder.model)

    async def _steps(self, attempt: Attempt | None, *, requested: bool = False) -> AsyncIterator[int]:
        """Work through the backlogs, giving the number of memories after each few."""
        for backlog in await self._track(attempt):
            while attempt and attempt.encoder:
                try:
                    count = await backlog.step(requested=requested)
                except EmbeddingError as error:
                    attempt.fail(error)
                    return
                if count is None:
                    break
                yield count

    async def _catch_up_a_little(self, attempt: Attempt) -> None:
        """For those without a server, and so that a server's first answer is not a race with its own work.

        A server leaves a long backlog to the background, since a second's work would change little.
        """
        began = time.monotonic()
        # A store that cannot be written, or a slow embedder, must not fail the recall.
        with suppress(BackendError, TimeoutError):
            async with asyncio.timeout(attempt.seconds):
                if self._loader.serving and any([await each.is_long() for each in await self._track(attempt)]):
                    return
                async for _ in self._steps(attempt):
                    if time.monotonic() > began + CATCH_UP_SECONDS:
                        break
        if (spent := time.monotonic() - began) > CATCH_UP_SECONDS:
            self._next_catch_up = began + 5 * spent

    async def _embed_backlog(self) -> float:
        attempt = await self._loader.current(idle=True)
        async for _ in self._steps(attempt):
            await self._give_way()
            await self._loader.current(idle=True)
        if attempt and attempt.state == "loading":
            return POLL_SECONDS / 5
        in_use = attempt and time.monotonic() < self._last_call + _IDLE_AFTER_SECONDS
        return POLL_SECONDS if in_use else 5 * POLL_SECONDS

    async def _give_way(self) -> None:
        """Wait for a pause between calls, but not for ever."""
        deadline = time.monotonic() + _GIVE_WAY_SECONDS
        await asyncio.sleep(0)
        while time.monotonic() < min(self._last_call + _QUIET_SECONDS, deadline):
            await asyncio.sleep(_QUIET_SECONDS)


def _notice_off(attempt: Attempt) -> None:
    notice(f"Search by meaning is off for now; saving and keyword search work. {attempt.reason}")
