"""The primary and its mirrors as one store, whichever backend is the primary at the moment."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from time import time_ns
from typing import TYPE_CHECKING

from hanzo_recall.background.runner import Runner
from hanzo_recall.errors import BackendError, Fenced, Unavailable
from hanzo_recall.model.record import Changes, Record
from hanzo_recall.plugins.state import get_entry
from hanzo_recall.routing.backend import Backend, Call, Proxy, T
from hanzo_recall.routing.fence import SHARED, fence_of
from hanzo_recall.routing.roles import Roles

if TYPE_CHECKING:
    from hanzo_recall.routing.mirrors import Mirror

FIRST_COPY_SECONDS = 0.25
"""The delay before background copying starts. A command ends sooner, and copies once as it exits."""
_REDIRECTS = 10


class Primary(Proxy):
    """`reconnect` returns once `roles` names a primary that takes writes."""

    def __init__(self, roles: Roles, runner: Runner, reconnect: Callable[[], Awaitable[None]]) -> None:
        self.roles = roles
        self.writable = False
        """Whether the primary had started, and had no fence, when that was last checked."""
        self.serving = False
        """A server feeds the mirrors for other processes too."""
        self._runner, self._reconnect = runner, reconnect
        self._mirrors: dict[Backend, Mirror] = {}
        self._feeding = False

    def mirror(self, backend: Backend) -> "Mirror":
        from hanzo_recall.routing.mirrors import Mirror

        if backend not in self._mirrors or self._mirrors[backend].source is not self.roles.primary:
            self._mirrors[backend] = Mirror(self.roles.primary, backend)
        return self._mirrors[backend]

    def feed_mirrors(self) -> None:
        """Start a background job for each mirror that has none."""
        for backend in self.roles.mirrors:
            self._feeding, name = True, f"Copying to {backend.name} ({backend.key})"
            self._runner.start(name, partial(self._replicate, backend), delay=FIRST_COPY_SECONDS)

    async def stop(self) -> None:
        """Call it once the runner has stopped."""
        mirrors = [self.mirror(backend) for backend in self.roles.mirrors if self._feeding]
        served, self._mirrors = self.serving, {}
        self._feeding = self.serving = self.writable = False
        await asyncio.gather(*(mirror.before_exit(served=served) for mirror in mirrors))

    async def reading(self, call: Call[T]) -> T:
        roles = self.roles
        try:
            if len(roles.backends) > 1:
                await roles.primary.fail_fast()
            return await roles.primary.reading(call)
        except BackendError:
            for backend in roles.mirrors if roles.primary.plugin else ():
                if await self.mirror(backend).can_answer():
                    return await backend.reading(call)
            raise

    async def writing(self, call: Call[T]) -> T:
        for _ in range(_REDIRECTS):
            if not self.writable:
                await self._reconnect()
            try:
                answer = await self.roles.primary.writing(call)
            except Fenced:
                self.writable = False
            else:
                self.feed_mirrors()
                return answer
        raise Unavailable("The primary backend keeps changing. Let `hanzo-recall use` finish, then try again.")

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        try:
            return await super().write(records, copy=copy)
        finally:
            if any(record.revision > 1 for record in records):
                self._mark_rewritten()

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        try:
            await super().erase(ids, copy=copy)
        finally:
            self._mark_rewritten()
        await asyncio.gather(*(self.mirror(backend).erase(ids) for backend in self.roles.mirrors if ids))

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        """A cursor from an earlier primary starts the feed again, which repeats ids and skips none."""
        primary = self.roles.primary
        key, _, own = (cursor or "").partition(" ")
        page = await primary.changes(own if key == primary.key else None, limit)
        return page._replace(cursor=f"{primary.key} {page.cursor}")

    async def state(self, prefix: str = "") -> dict[str, str]:
        """Never from a mirror, which could still hold a token that was revoked."""
        return await self.roles.primary.state(prefix)

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        if not key.startswith(SHARED):
            return await self.roles.primary.swap_state(key, old, new)
        swapped = await super().swap_state(key, old, new)
        primary = self.roles.primary
        self._mark_rewritten()
        # A fence does not stop state entries, so this one may have come too late to be copied to a new primary.
        if swapped and await fence_of(primary):
            self.writable = False
            await self._reconnect()
            if self.roles.primary is not primary:
                return await self.swap_state(key, old, new) or await get_entry(self, key) == new
        return swapped

    async def _replicate(self, backend: Backend) -> float | None:
        if backend in self.roles.mirrors and not backend.basic:
            return await self.mirror(backend).replicate(serving=self.serving)
        if backend not in self.roles.backends:
            await backend.close()
        return None

    def _mark_rewritten(self) -> None:
        """Record the time, so that a mirror which is older serves no reads. Without a mirror, there is no such file."""
        with suppress(OSError):
            if self.roles.primary.plugin:
                os.utime(f"{self.roles.primary.local_file}.rewritten", ns=(time_ns(),) * 2)
