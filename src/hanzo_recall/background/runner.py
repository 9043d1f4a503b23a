"""Running jobs in the background."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from typing import Any, TypeVar

from hanzo_recall.errors import RecallError

log = logging.getLogger(__name__)

T = TypeVar("T")

Job = Callable[[], Awaitable[float | None]]
"""Does one round of work. Returns the seconds until its next round, or None when it is finished."""

RETRY_SECONDS = 1.0
"""The pause after a round that failed with one of our errors, such as an outage."""
_CRASH_RETRY_SECONDS = 60.0


class Runner:
    """Each job has a task of its own, so one that hangs holds up no other."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def start(self, name: str, job: Job, *, delay: float = 0) -> None:
        """Does nothing if a job of this name is running. The name appears in the log."""
        if not self.is_running(name):
            self._tasks[name] = spawn(_repeat(name, job, delay))

    def is_running(self, name: str) -> bool:
        return running(self._tasks.get(name)) is not None

    async def wait(self) -> None:
        """Return once the jobs that are running have finished."""
        if self._tasks:
            await asyncio.wait(self._tasks.values())

    async def stop(self) -> None:
        """Cancel every job. The runner can be used again."""
        tasks, self._tasks = self._tasks, {}
        await cancel(*tasks.values())


async def _repeat(name: str, job: Job, pause: float | None) -> None:
    last_error = ""
    while pause is not None:
        await asyncio.sleep(pause)
        try:
            pause, last_error = await job(), ""
        except RecallError as error:
            if str(error) != last_error:
                log.info("%s failed, and will be tried again: %s", name, error)
            pause, last_error = RETRY_SECONDS, str(error)
        except Exception:
            log.exception("%s failed, and will be tried again", name)
            pause = _CRASH_RETRY_SECONDS


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task whose notices reach no reply, and whose failure nobody has to collect."""
    task = asyncio.create_task(work, context=Context())
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


def running(task: asyncio.Task[T] | None) -> asyncio.Task[T] | None:
    return task if task and not task.done() else None


async def cancel(*tasks: asyncio.Task[Any] | None) -> None:
    """Cancel tasks and wait for them to end. It cancels again, since some client libraries swallow a cancellation."""
    while unfinished := list(filter(None, map(running, tasks))):
        for task in unfinished:
            task.cancel()
        await asyncio.wait(unfinished, timeout=5)
