"""What a process does when the backend that its config names first turns out to be fenced."""

import asyncio
import json
import os
from contextlib import AsyncExitStack, suppress
from time import time_ns
from typing import NamedTuple

from hanzo_recall.config import PluginConfig, files
from hanzo_recall.config.settings import promoted
from hanzo_recall.errors import RecallError
from hanzo_recall.plugins.protocol import FENCE
from hanzo_recall.routing.backend import Backend, trace_of
from hanzo_recall.routing.fence import (
    HEIR,
    OPENING,
    RECORDED,
    Fence,
    decider,
    fence_of,
    lineage_of,
    machine,
    new_identity,
    parse,
    put_note,
    set_lineage,
    swap_fence,
)
from hanzo_recall.routing.lease import Busy, locked
from hanzo_recall.routing.lineup import Lineup, Pool

OPENING_NS = 15 * 10**9
_POLL_SECONDS = 0.01
_MOST_HOPS = 10


class Outcome(NamedTuple):
    lineup: Lineup
    writable: bool = True
    trouble: str | None = None
    """Why the memories that this store handed over are out of reach."""

    def notices(self, named: Backend, *, stale_config: bool) -> list[str]:
        """A running server that is sent on says nothing: its config is about to say the same."""
        if self.trouble:
            return [self.trouble]
        heir = self.lineup.primary.name
        moved = f"{named.name} has handed over to {heir}. Run `hanzo-recall use {heir}` to put that in the config."
        return [moved] if stale_config and heir != named.name else []


async def resolve(pool: Pool, lineup: Lineup, *, writing: bool) -> Outcome:
    """Wait out a handover, follow one that has happened, or take up the role that the user gave this store."""
    for _ in range(_MOST_HOPS):
        primary, notes = lineup.primary, await _once_decided(lineup.primary, wait=writing)
        if FENCE not in notes:
            return Outcome(lineup)
        fence = parse(notes[FENCE])
        if fence.until or not (fence.retired or writing or lineup.mirrors):
            return Outcome(lineup, writable=False)
        if not fence.retired or _put_back_by_hand(lineup.config, notes):
            await take_over(primary)
            continue
        try:
            lineup = await _follow(pool, lineup, fence)
        except RecallError as error:
            trouble = (
                f"{primary.name} has handed its memories over to {fence.name} at {fence.location}, and holds only an"
                f" old copy. {error} To go on from the old copy, run `hanzo-recall use {primary.name} --force`."
            )
            return Outcome(lineup, writable=False, trouble=trouble)
    return Outcome(lineup, writable=False)


async def take_over(backend: Backend) -> None:
    """Make a fenced store a primary as it is. Under a new identity, it claims no store that may be ahead of it."""
    async with AsyncExitStack() as stack:
        with suppress(Busy):
            await stack.enter_async_context(locked(backend.name, backend.trace, 5))
        while fence := await fence_of(backend):
            await set_lineage(backend, [new_identity()])
            await put_note(backend, RECORDED, None)
            await swap_fence(backend, fence, None)


def announced(notes: dict[str, str]) -> str | None:
    """The note of a handover that is about to happen."""
    return notes[HEIR] if HEIR in notes and json.loads(notes[HEIR])["until"] > time_ns() else None


async def get_ready(pool: Pool, lineup: Lineup, announcement: str) -> None:
    """Open the heir, and have the handover wait for that: an import can take seconds."""
    named, key = json.loads(announcement), OPENING + os.urandom(6).hex()
    if (heir := pool.backend(lineup.config, named["name"])) is lineup.primary:
        return
    await lineup.primary.swap_state(key, None, str(time_ns() + OPENING_NS))
    try:
        await heir.create()
        if heir.location == named["location"]:
            await heir.open_for_keeps()
    finally:
        await put_note(lineup.primary, key, None)


async def _once_decided(primary: Backend, *, wait: bool) -> dict[str, str]:
    while FENCE in (notes := await primary.state(FENCE)) and (fence := parse(notes[FENCE])).until:
        if await _abandoned(fence):
            await swap_fence(primary, fence, None)
        elif wait:
            await asyncio.sleep(_POLL_SECONDS)
        else:
            break
    return notes


async def _abandoned(fence: Fence) -> bool:
    """Whoever hands over holds the heir's lock. Lifting its fence is always safe: it then cannot commit."""
    if fence.holder == machine():
        with suppress(Busy):
            async with locked(fence.name, trace_of(fence.name, fence.location), 0):
                return True
    return time_ns() > fence.until


def _put_back_by_hand(config: PluginConfig, notes: dict[str, str]) -> bool:
    """The very file that recorded the handover, as it stands now, names this store again."""
    return notes.get(RECORDED, "") == decider(config) and files.stamp(config.origin) == config.origin.stamp


async def _follow(pool: Pool, lineup: Lineup, fence: Fence) -> Lineup:
    """Only to a place that this process's own config names: a store's word never sends memories anywhere."""
    config = lineup.config
    heir = pool.backend(config, fence.name)
    await heir.create()
    if heir.location != fence.location or heir is lineup.primary:
        raise RecallError(f"Give {fence.name} that place in the config.")
    await heir.open_for_keeps()
    lineage, its_fence = await asyncio.gather(lineage_of(heir), fence_of(heir))
    if fence.source not in lineage:
        raise RecallError(f"{fence.name} no longer holds them.")
    # The handover is final, but whoever made it has not opened the heir yet, or has died.
    while its_fence and its_fence.source == fence.source and lineage[1:2] == [fence.source]:
        await swap_fence(heir, its_fence, None)
        its_fence = await fence_of(heir)
    names = promoted(config.enabled_backends, fence.name)
    return pool.lineup(config.model_copy(update={"enabled_backends": names}))
