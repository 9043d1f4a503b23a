"""The primary and its mirrors as one store, whichever backend is the primary at the moment."""

import os
from collections.abc import Sequence
from contextlib import suppress
from time import time_ns
from typing import TYPE_CHECKING, Any, cast

from hanzo_recall.errors import BackendError, Fenced, Unavailable
from hanzo_recall.model.record import Changes, Filter, Hit, Record, Vectors
from hanzo_recall.plugins.protocol import FENCE, VECTOR_INDEX
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.relay import Relay

if TYPE_CHECKING:
    from hanzo_recall.routing.router import Router

SHARED = "shared/"
"""Notes whose keys start so are the user's data, and travel with the memories."""

_REDIRECTS = 10


class Primary(Relay):
    def __init__(self, router: "Router") -> None:
        self._router = router

    async def reading(self, method: str, *values: Any, **named: Any) -> Any:
        lineup = self._router.lineup
        if len(lineup.backends) == 1:
            return await lineup.primary.reading(method, *values, **named)
        try:
            await lineup.primary.insist_on_up()
            return await lineup.primary.reading(method, *values, **named)
        except BackendError as error:
            from hanzo_recall.routing.mirror_reads import stand_in

            return await (await stand_in(lineup, error)).reading(method, *values, **named)

    async def writing(self, method: str, *values: Any, **named: Any) -> Any:
        router = self._router
        for _ in range(_REDIRECTS):
            if not router.writable:
                await router.settle(writing=True)
            try:
                answer = await router.lineup.primary.reading(method, *values, **named)
            except Fenced:
                router.writable = False
            else:
                if router.lineup.mirrors:
                    router.feeding.nudge()
                return answer
        raise Unavailable("The primary backend keeps changing. Let `hanzo-recall use` finish, then try again.")

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        try:
            return cast("set[str]", await self.writing("write", records, copy=copy))
        finally:
            if any(record.revision > 1 for record in records):
                _mark_rewritten(self._router.lineup.primary)

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        try:
            await self.writing("erase", ids, copy=copy)
        finally:
            _mark_rewritten(self._router.lineup.primary)
        if ids and self._router.lineup.mirrors:
            await self._router.feeding.purge(ids)

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        lineup = self._router.lineup
        if lineup.mirrors and not _indexed(lineup.primary) and not lineup.primary.failure:
            for mirror in filter(_indexed, lineup.mirrors):
                from hanzo_recall.routing.mirror_reads import nearest_by

                if (hits := await nearest_by(mirror, lineup.primary, query, where, limit)) is not None:
                    return hits
        return await super().nearest(query, where, limit)

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        """A cursor from an earlier primary starts the feed again, which repeats ids and skips none."""
        primary = self._router.lineup.primary
        key, _, own = (cursor or "").partition(" ")
        page = await primary.changes(own if key == primary.key else None, limit)
        return page._replace(cursor=f"{primary.key} {page.cursor}")

    async def state(self, prefix: str = "") -> dict[str, str]:
        """Never from a mirror, which could still hold a token that was revoked."""
        return await self._router.lineup.primary.state(prefix)

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        if not key.startswith(SHARED):
            return await self._router.lineup.primary.swap_state(key, old, new)
        swapped = await super().swap_state(key, old, new)
        primary = self._router.lineup.primary
        _mark_rewritten(primary)
        # A fence does not stop notes, so this one may have come too late to be handed over.
        if swapped and FENCE in await primary.state(FENCE):
            await self._router.settle(writing=True)
            if self._router.lineup.primary is not primary:
                return await self.swap_state(key, old, new) or (await self.state(key)).get(key) == new
        return swapped


def last_rewritten(primary: Backend) -> int:
    """When a process of this machine last replaced or erased something there, in nanoseconds.

    A mirror that has not caught up since then may hold old text. That must be known while the primary is down.
    """
    try:
        return primary.trace.with_suffix(".rewritten").stat().st_mtime_ns
    except OSError:
        return 0


def _mark_rewritten(primary: Backend) -> None:
    # The file exists only where the store has ever had a mirror.
    with suppress(OSError):
        if primary.plugin:
            os.utime(f"{primary.trace}.rewritten", ns=(time_ns(),) * 2)


def _indexed(backend: Backend) -> bool:
    return bool(backend.plugin and backend.up and not backend.failure and VECTOR_INDEX in backend.plugin.capabilities)
