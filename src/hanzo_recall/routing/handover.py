"""Moving the primary to another backend while other processes keep writing.

    copy and verify -> announce -> fence for a moment -> copy the rest -> commit -> open the heir

The commit is one swap in the old store. Before it, a crash leaves the old primary, whose fence the next
writer lifts. After it, the next writer finishes the move.
"""

import asyncio
import json
from contextlib import suppress
from time import monotonic, time_ns

from hanzo_recall.errors import BackendError, RecallError, Unavailable
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.copying import Copier, copier
from hanzo_recall.routing.fence import (
    HEIR,
    OPENING,
    RECORDED,
    Fence,
    lineage_of,
    machine,
    new_identity,
    put_note,
    set_lineage,
    swap_fence,
)
from hanzo_recall.routing.router import LOOK_SECONDS, Progress

PATIENCE = 45
"""How long to wait for another copier: longer than the lease of one that has died on another machine."""
FENCE_NS = 5 * 10**9
"""How long writers are held, at most, by a handover that hangs."""
_ANNOUNCED_NS = 60 * 10**9
_TRIES = 3


async def hand_over(old: Backend, heir: Backend, progress: Progress | None) -> None:
    await heir.open_for_keeps()
    async with copier(old, heir, patience=PATIENCE) as copy:
        copy.verifying = True
        copy.start_over()
        await copy.catch_up(progress)
        await set_lineage(heir, [new_identity(), *await lineage_of(old)])
        await asyncio.gather(put_note(old, RECORDED, None), put_note(heir, RECORDED, None), put_note(heir, HEIR, None))
        try:
            for _ in range(_TRIES):
                await _announce(copy)
                if await _commit(copy):
                    await copy.lease.give_up_fence()
                    return
        finally:
            with suppress(RecallError):
                await put_note(old, HEIR, None)
    raise Unavailable(f"{heir.name} was too slow to take over, so {old.name} is still the primary. Try again.")


async def _announce(copy: Copier) -> None:
    """Return once every busy process has had a look, and has opened the heir."""
    heir = {"name": copy.target.name, "location": copy.target.location, "until": time_ns() + _ANNOUNCED_NS}
    await put_note(copy.source, HEIR, json.dumps(heir))
    seen_by_all = monotonic() + 2.5 * LOOK_SECONDS
    while monotonic() < seen_by_all or await _anyone_opening(copy.source):
        await asyncio.sleep(0.05)
        await copy.catch_up()


async def _anyone_opening(old: Backend) -> bool:
    waiting = False
    for key, until in (await old.state(OPENING)).items():
        if int(until) > time_ns():
            waiting = True
        else:
            await old.swap_state(key, until, None)
    return waiting


async def _commit(copy: Copier) -> bool:
    """False if writers lifted the fence first. All that can be done before the fence is, since they wait."""
    old, heir = copy.source, copy.target
    counted = await copy.agrees(settled=True)
    await copy.lease.renew()
    await copy.catch_up()
    final = Fence(copy.lease.fence.source, heir.name, heir.location, retired=True)
    pending = final._replace(until=time_ns() + FENCE_NS, holder=machine())
    if not await swap_fence(old, None, pending):
        raise Unavailable(f"Another process is moving the memories away from {old.name}. Let it finish.")
    try:
        await copy.catch_up(to_the_end=True)
        if not counted and not await copy.agrees() and time_ns() < pending.until:
            raise BackendError(
                f"{heir.name} does not hold as many memories as {old.name}, which stays the primary. Check that"
                " nothing else deletes there, and run this again."
            )
    except BaseException:
        with suppress(RecallError):
            await swap_fence(old, pending, None)
        raise
    return await swap_fence(old, pending, final)
