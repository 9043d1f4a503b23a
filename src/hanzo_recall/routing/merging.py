"""Adding the memories of a former primary to the present one, which has memories of its own."""

from contextlib import aclosing

from hanzo_recall.plugins.protocol import Store
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.comparing import Surplus
from hanzo_recall.routing.fence import Fence, fence_of, lineage_of, set_lineage, swap_fence
from hanzo_recall.routing.router import Progress


async def count_surplus(former: Backend, primary: Backend) -> int:
    if await _absorbed(former, primary):
        return 0
    return sum([len(page) async for page in Surplus(former, primary).pages(to_the_end=False)])


async def absorb(former: Backend, primary: Backend, store: Store, progress: Progress | None) -> int:
    """Write what `store` lacks, and retire `former` as a handover would. Returns how many memories came."""
    if await _absorbed(former, primary):
        return 0
    surplus, total, count = Surplus(former, store), await former.size(), 0
    lineage = await lineage_of(former)
    for fenced in False, True:
        if fenced:
            await swap_fence(former, None, Fence(lineage[0], primary.name, primary.location, retired=True))
        async with aclosing(surplus.pages(to_the_end=fenced)) as pages:
            async for records in pages:
                count += len(records)
                while records and (refused := await store.write(records)):
                    records = await surplus.among([record for record in records if record.id in refused])
                if progress:
                    progress(count, max(count, total))
    # Shared notes stay behind: a token that the primary lacks may have been revoked.
    await set_lineage(primary, [*await lineage_of(primary), *lineage])
    return count


async def _absorbed(former: Backend, primary: Backend) -> bool:
    fence = await fence_of(former)
    return bool(fence and fence.source in await lineage_of(primary))
