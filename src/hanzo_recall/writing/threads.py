"""Finding the end of a thread."""

from collections import Counter
from collections.abc import Collection

from hanzo_recall.model import labels
from hanzo_recall.model.packing import first_slot
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store

Thread = tuple[str, str]
"""A scope, and the name of a thread in it."""

_PROBED = 8


async def next_positions(store: Store, threads: Collection[Thread]) -> Counter[Thread]:
    """For each thread, the position after its last memory. Purges and moves leave gaps, so counting is not enough."""
    if len(threads) > 1:
        # An import mostly starts new threads, and one call tells which.
        where = Filter().having(*{labels.scope(scope) for scope, _ in threads})
        started = await store.tally([labels.thread(*thread) for thread in threads], where)
        threads = [thread for thread in threads if labels.thread(*thread) in started]
    return Counter({thread: await _next_position(store, thread) for thread in threads})


async def _next_position(store: Store, thread: Thread) -> int:
    where, first = Filter().having(labels.scope(thread[0])).having(labels.thread(*thread)), first_slot(*thread)
    found, end, probed = [record.slot for record in await store.scan(where, 1)], first, _PROBED
    # The newest is usually the last. Those that were backdated or moved here can come after it.
    while found:
        end, probed = max(found) + 1, min(4 * probed, 2_048)
        found = [hit.slot for hit in await store.at_slots(list(range(end, end + probed)), where)]
    return end - first
