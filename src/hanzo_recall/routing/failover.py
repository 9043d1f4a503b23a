"""What a process does when the backend that its config names first is fenced, or is about to be."""

import asyncio
import json
from contextlib import suppress
from time import time_ns
from typing import NamedTuple

from hanzo_recall.background.lease import Busy
from hanzo_recall.config import files
from hanzo_recall.config.settings import promoted
from hanzo_recall.errors import RecallError
from hanzo_recall.model import times
from hanzo_recall.plugins.state import get_entry, set_entry
from hanzo_recall.retrying import Attempts
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.fence import (
    FORKED_FROM,
    OPENING,
    RECORDED,
    Fence,
    config_identity,
    fence_of,
    lineage_of,
    machine,
    new_identity,
    set_lineage,
    swap_fence,
)
from hanzo_recall.routing.replication import copy_lock
from hanzo_recall.routing.roles import Handles, Roles

_OPENING_NS = 15 * 10**9
_MOST_HOPS = 10


class Resolution(NamedTuple):
    roles: Roles
    writable: bool
    problem: str | None = None
    """Why the store that has the memories now is out of reach."""


async def resolve(handles: Handles, roles: Roles, *, writing: bool) -> Resolution:
    """Wait out a switch, follow one that has happened, or promote the store that the user put first."""
    for _ in range(_MOST_HOPS):
        primary = roles.primary
        if not (fence := await _decided_fence(primary, wait=writing)):
            return Resolution(roles, writable=True)
        if fence.until or not (fence.retired or writing or roles.mirrors):
            break
        if not fence.retired or await _made_primary_by_hand(roles):
            await promote(primary)
            continue
        try:
            roles = await _follow(handles, roles, fence)
        except RecallError as error:
            problem = (
                f"{primary.name} has handed its memories over to {fence.name} at {fence.location}, and holds only an"
                f" old copy. {error} To go on from the old copy, run `hanzo-recall use {primary.name} --force`."
            )
            return Resolution(roles, writable=False, problem=problem)
    return Resolution(roles, writable=False)


async def promote(backend: Backend) -> None:
    """Lift a store's fence and copy nothing. With a new identity, it overwrites no store that is ahead of it."""
    while fence := await fence_of(backend):
        await set_lineage(backend, [new_identity()])
        await set_entry(backend, FORKED_FROM, f"{fence.source} {times.to_text(times.now())}")
        await set_entry(backend, RECORDED, None)
        await swap_fence(backend, fence, None)


async def open_successor(handles: Handles, roles: Roles, announcement: str) -> None:
    """Open the announced primary, and have the switch wait for that: an import can take seconds."""
    named, key = json.loads(announcement), OPENING + new_identity()
    if (successor := handles.get(roles.config, named["name"])) is roles.primary:
        return
    with suppress(RecallError):
        await roles.primary.swap_state(key, None, str(time_ns() + _OPENING_NS))
        try:
            await successor.create()
            if successor.location == named["location"]:
                await successor.open_durable()
        finally:
            await set_entry(roles.primary, key, None)


async def _decided_fence(primary: Backend, *, wait: bool) -> Fence | None:
    """The fence, after removing that of an abandoned switch. That is safe, since the switch then cannot commit."""
    async for _ in Attempts(pause=0.01):
        while (fence := await fence_of(primary)) and fence.until and await _abandoned(fence):
            await swap_fence(primary, fence, None)
        if not (wait and fence and fence.until):
            break
    return fence


async def _abandoned(fence: Fence) -> bool:
    if fence.holder == machine():
        with suppress(Busy):
            async with copy_lock(fence.name, fence.location, wait=0):  # A live switch holds it.
                return True
    return time_ns() > fence.until


async def _made_primary_by_hand(roles: Roles) -> bool:
    """Whether the user has edited the config file that recorded the switch, to make this store primary again."""
    recorded, origin = await get_entry(roles.primary, RECORDED) or "", roles.config.origin
    return recorded == config_identity(roles.config) and files.stamp(origin) == origin.stamp


async def _follow(handles: Handles, roles: Roles, fence: Fence) -> Roles:
    """Go on with the primary that the fence names, but only if this process's own config has that address."""
    config = roles.config
    successor = handles.get(config, fence.name)
    await successor.create()
    if successor.location != fence.location or successor is roles.primary:
        raise RecallError(f"Give {fence.name} that place in the config.")
    await successor.open_durable()
    lineage, its_fence = await asyncio.gather(lineage_of(successor), fence_of(successor))
    if fence.source not in lineage:
        raise RecallError(f"{fence.name} no longer holds them.")
    # The switch is committed, but the process that made it has not lifted this fence yet, or has died.
    while its_fence and its_fence.source == fence.source and lineage[1:2] == [fence.source]:
        await swap_fence(successor, its_fence, None)
        its_fence = await fence_of(successor)
    return handles.roles(config.model_copy(update={"enabled_backends": promoted(config.enabled_backends, fence.name)}))
