"""Keeping the mirrors fed, away from the calls that write."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from time import time
from typing import TYPE_CHECKING

from hanzo_recall.config.settings import home
from hanzo_recall.errors import RecallError
from hanzo_recall.notices import notice
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.lineup import Lineup
from hanzo_recall.routing.tasks import cancel, running, spawn

if TYPE_CHECKING:
    from hanzo_recall.routing.mirror import Mirror

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
PARTING_SECONDS = 3
"""How long a process that has written stays, at most, to feed the mirrors."""
ANSWER_SECONDS = 1
"""How much of that a mirror may take to give a first answer."""
PURGE_SECONDS = 15
_PAUSE_SECONDS = 1
_PULSE_SECONDS = 1


class Feeding:
    """One task for each mirror, from the first write or, in a server, from the start."""

    def __init__(self, lineup: Lineup) -> None:
        self._lineup = lineup
        self._tasks: dict[Backend, asyncio.Task[None]] = {}
        self._mirrors: dict[Backend, Mirror] = {}
        self._owed = self._serving = False

    def mirror(self, backend: Backend) -> "Mirror":
        # Imported late: it is of no use to the call that caused it.
        from hanzo_recall.routing.mirror import Mirror

        if backend not in self._mirrors or self._mirrors[backend].source is not self._lineup.primary:
            self._mirrors[backend] = Mirror(self._lineup.primary, backend)
        return self._mirrors[backend]

    def rearrange(self, lineup: Lineup) -> None:
        self._lineup = lineup
        if self._tasks:
            self._run()

    def serve(self) -> None:
        """Feed the mirrors for other processes too."""
        self._serving = True
        self.nudge()

    def nudge(self) -> None:
        """There is something to copy."""
        self._owed = True
        self._run()

    async def purge(self, ids: Sequence[str]) -> None:
        async def purge(backend: Backend) -> None:
            try:
                await backend.create()
                async with asyncio.timeout(PURGE_SECONDS):
                    await backend.insist_on_up()
                    await self.mirror(backend).purge(ids)
            except (RecallError, TimeoutError) as error:
                notice(f"The mirror {backend.name} was not reached, and erases its copy when it is back. {error}")

        await asyncio.gather(*map(purge, self._lineup.mirrors))

    async def stop(self) -> None:
        await cancel(*self._tasks.values())
        owed, served = self._owed, self._serving
        self._tasks, self._mirrors, self._owed, self._serving = {}, {}, False, False
        for backend in self._lineup.mirrors if served else ():
            with suppress(OSError):
                self._pulse(backend).unlink()
        if owed:
            await asyncio.gather(*(self._part(each) for each in self._lineup.mirrors if each.up or not self._fed(each)))

    def _run(self) -> None:
        for backend in self._lineup.mirrors:
            if not running(self._tasks.get(backend)):
                self._tasks[backend] = spawn(self._keep_fed(backend))

    def _pulse(self, backend: Backend) -> Path:
        """Touched by a server that feeds this mirror, so that a command need not even import it."""
        return home() / "stores" / f"{self._lineup.primary.key}-{backend.key}.fed"

    def _fed(self, backend: Backend) -> bool:
        with suppress(OSError):
            return abs(time() - self._pulse(backend).stat().st_mtime) < _PULSE_SECONDS
        return False

    async def _keep_fed(self, backend: Backend) -> None:
        said = ""
        await asyncio.sleep(TICK_SECONDS)
        while backend in self._lineup.mirrors and not backend.basic:
            try:
                pause = TICK_SECONDS if await self.mirror(backend).step() else TICK_SECONDS / 5
                said = ""
                with suppress(OSError):
                    if self._serving:
                        self._pulse(backend).touch()
            except RecallError as error:
                if said != (said := str(error)):
                    log.info("The mirror %s will catch up later: %s", backend.name, error)
                pause = _PAUSE_SECONDS
                # A store that has lost its data may refuse every call until it is started again.
                if backend.failure and backend in self._lineup.mirrors:
                    await backend.close()
            await asyncio.sleep(pause)
        if backend not in self._lineup.backends:
            await backend.close()

    async def _part(self, backend: Backend) -> None:
        with suppress(RecallError, TimeoutError):
            await backend.create()
            async with asyncio.timeout(ANSWER_SECONDS) as limit:
                await backend.insist_on_up()
                await backend.open()
                limit.reschedule(asyncio.get_running_loop().time() + PARTING_SECONDS - ANSWER_SECONDS)
                while not await self.mirror(backend).step(thorough=True):
                    await asyncio.sleep(TICK_SECONDS / 5)
