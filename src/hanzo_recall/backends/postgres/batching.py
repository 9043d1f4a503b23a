"""Letting concurrent callers share one query. A round trip costs more than the few rows that each of them needs."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from hanzo_recall.background.runner import spawn

Q = TypeVar("Q")
A = TypeVar("A")


class Batcher(Generic[Q, A]):
    """A batch closes before its query is sent, so every caller sees the writes that came before its call."""

    def __init__(self, fetch: Callable[[list[Q]], Awaitable[A]], *, one_at_a_time: bool = False) -> None:
        """A batch stays open for one pass of the event loop, or with `one_at_a_time` until the last has ended."""
        self._fetch, self._one_at_a_time = fetch, one_at_a_time
        self._open: list[Q] = []
        self._task: asyncio.Task[A] | None = None

    async def ask(self, question: Q) -> A:
        """The answer to the whole batch. Its other callers get the same object."""
        if not (self._open and self._task and not self._task.done()):
            self._open = []
            self._task = spawn(self._send(self._task if self._one_at_a_time else None))
        self._open.append(question)
        return await asyncio.shield(self._task)

    async def _send(self, previous: asyncio.Task[A] | None) -> A:
        if previous and not previous.done():
            await asyncio.wait([previous])
        batch, self._open = self._open, []
        return await self._fetch(batch)
