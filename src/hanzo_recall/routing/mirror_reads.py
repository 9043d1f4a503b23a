"""Reading from a mirror, which must never bring back text that was deleted or replaced."""

import asyncio
from contextlib import suppress

from hanzo_recall.errors import BackendError, RecallError
from hanzo_recall.model import times
from hanzo_recall.model.record import Filter, Hit, Vectors, hit_of
from hanzo_recall.notices import notice
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.fence import LINEAGE, fence_of, note
from hanzo_recall.routing.lineup import Lineup
from hanzo_recall.routing.primary import last_rewritten

_MOST_BEHIND = 64
_SEARCH_SECONDS = 1


async def stand_in(lineup: Lineup, outage: BackendError) -> Backend:
    """A mirror that had caught up before the primary went down. Without one, the outage is raised."""
    primary = lineup.primary
    for mirror in lineup.mirrors if primary.plugin else ():
        with suppress(RecallError):
            await mirror.insist_on_up()
            fence = await fence_of(mirror)
            ours = fence and (fence.name, fence.location) == (primary.name, primary.location)
            if fence and ours and fence.synced > last_rewritten(primary):
                notice(
                    f"Degraded: {primary.name} is down, so this comes from the mirror {mirror.name}, as of"
                    f" {times.to_text(fence.synced // 10**9 * times.SECOND)}. Saving works once it is back. {outage}"
                )
                return mirror
    raise outage


async def nearest_by(mirror: Backend, primary: Backend, query: Vectors, where: Filter, limit: int) -> list[Hit] | None:
    """The mirror's answer, corrected by the few changes that it lacks. None if it cannot give one."""
    try:
        async with asyncio.timeout(_SEARCH_SECONDS):
            fence = await fence_of(mirror)
            if not (fence and fence.synced and (await note(primary, LINEAGE) or "").startswith(fence.source)):
                return None
            recent = await primary.changes(fence.cursor, _MOST_BEHIND)
            changed = {*recent.erased, *(record.id for record in recent.records)}
            if len(changed) >= _MOST_BEHIND // 2:
                return None
            hits = await mirror.nearest(query, where, limit + len(changed))
    except TimeoutError:
        mirror.failure = BackendError(f"{mirror.name} is slow to answer. Check its server.")
        return None
    except RecallError:
        return None
    fresh = [hit_of(record, query.model) for record in recent.records if where.passes(record)]
    return [hit for hit in hits if hit.id not in changed] + [hit for hit in fresh if hit.vectors]
