"""Making another backend the primary while other processes keep writing.

    copy and verify -> announce -> fence the old primary -> copy the rest -> commit -> unfence the new one

The commit is one swap in the old store. A crash before it leaves the old primary, whose fence the next writer lifts.
After it, the next writer finishes the switch. `failover` is the writers' side of this.
"""

import asyncio
import json
from contextlib import suppress
from time import monotonic, time_ns

from hanzo_recall.errors import BackendError, RecallError, Unavailable
from hanzo_recall.plugins.scanning import Progress
from hanzo_recall.plugins.state import set_entry
from hanzo_recall.retrying import Attempts
from hanzo_recall.routing import router
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.fence import (
    OPENING,
    RECORDED,
    SUCCESSOR,
    Fence,
    lineage_of,
    machine,
    new_identity,
    set_lineage,
    swap_fence,
)
from hanzo_recall.routing.replication import COPIER_WAIT_SECONDS, Copier, copier, same_size

_FENCE_NS = 5 * 10**9
"""How long writers are held, at most, by a switch that hangs."""
_ANNOUNCED_NS = 60 * 10**9
_TRIES = 3


async def switch(old: Backend, new: Backend, progress: Progress | None) -> None:
    async with copier(old, new, wait=COPIER_WAIT_SECONDS) as copy:
        copy.verifying = True
        copy.start_over()
        await copy.catch_up(progress)
        await set_lineage(new, [new_identity(), *await lineage_of(old)])
        stale = (old, RECORDED), (new, RECORDED), (new, SUCCESSOR)
        await asyncio.gather(*(set_entry(store, key, None) for store, key in stale))
        try:
            for _ in range(_TRIES):
                await _announce(copy)
                if await _commit(copy):
                    await copy.lease.release()  # This deletes the fence, unless a redirected writer already has.
                    return
        finally:
            with suppress(RecallError):
                await set_entry(old, SUCCESSOR, None)
    raise Unavailable(f"{new.name} was too slow to take over, so {old.name} is still the primary. Try again.")


async def _announce(copy: Copier) -> None:
    """Return once every busy process has seen the announcement, and has opened the new primary."""
    successor = {"name": copy.target.name, "location": copy.target.location, "until": time_ns() + _ANNOUNCED_NS}
    await set_entry(copy.source, SUCCESSOR, json.dumps(successor))
    seen_by_all = monotonic() + 2.5 * router.REFRESH_SECONDS
    async for _ in Attempts(pause=0.05):
        await copy.catch_up()
        if monotonic() > seen_by_all:
            opening = await copy.source.state(OPENING)
            if all(int(until) < time_ns() for until in opening.values()):
                await asyncio.gather(*(set_entry(copy.source, key, None) for key in opening))
                return


async def _commit(copy: Copier) -> bool:
    """Fence the old primary, copy the rest and commit. False if that took so long that writers lifted the fence."""
    old, new = copy.source, copy.target
    counted = await same_size(old, new, settled=True)
    await copy.renew()
    await copy.catch_up()
    final = Fence(copy.fence.source, new.name, new.location, retired=True)
    pending = final._replace(until=time_ns() + _FENCE_NS, holder=machine())
    if not await swap_fence(old, None, pending):
        raise Unavailable(f"Another process is moving the memories away from {old.name}. Let it finish.")
    try:
        await copy.catch_up(drain=True)
        if not counted and not await same_size(old, new) and time_ns() < pending.until:
            raise BackendError(
                f"{new.name} does not hold as many memories as {old.name}, which stays the primary. Check that"
                " nothing else deletes there, and run this again."
            )
    except BaseException:
        with suppress(RecallError):
            await swap_fence(old, pending, None)
        raise
    return await swap_fence(old, pending, final)
