"""Background tasks that belong to no call."""

import asyncio
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Its notices reach no reply, and nobody has to collect its failure."""
    task = asyncio.create_task(work, context=Context())
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


def running(task: asyncio.Task[T] | None) -> asyncio.Task[T] | None:
    return task if task and not task.done() else None


async def cancel(*tasks: asyncio.Task[Any] | None) -> None:
    unfinished = list(filter(None, map(running, tasks)))
    for task in unfinished:
        task.cancel()
    if unfinished:
        await asyncio.wait(unfinished)
