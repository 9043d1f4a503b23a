"""One page of a recall, and the cursor that leads to the next."""

import re
from collections.abc import Sequence
from typing import Any

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import limits, times
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall import reply
from hanzo_recall.recall.browsing import newest
from hanzo_recall.recall.detail import without_dead_links
from hanzo_recall.recall.search import ScoredMemory, search
from hanzo_recall.recall.selection import Selection, narrowed

_RANK_CURSOR = re.compile(r"n(\d{1,5})", re.ASCII)
_TIME_CURSOR = re.compile(r"t(-?\d{1,18})\.([^\0]+)", re.ASCII)
_DEEPEST = 10 * limits.RESULTS


async def page(
    store: Store,
    meaning: Meaning,
    phrasings: Sequence[str],
    selection: Selection,
    *,
    limit: int,
    cursor: str | None,
    explain: bool = False,
    whole: bool = False,
) -> dict[str, Any]:
    """The reply to a recall. `whole` lifts the limit on its size."""
    place = (_RANK_CURSOR if phrasings else _TIME_CURSOR).fullmatch(cursor or "")
    if cursor and not (place and (not phrasings or int(place[1]) <= _DEEPEST)):
        raise InvalidInput("cursor: this is not from an earlier page of the same recall. Leave it out to start again.")
    if selection.comparisons:
        selection = await narrowed(store, selection)
    if phrasings:
        skipped = int(place[1]) if place else 0
        results = (await search(store, meaning, phrasings, selection, skipped + limit + 1))[skipped:]
    else:
        before = (int(place[1]), place[2]) if place else None
        results = [ScoredMemory(memory) for memory in await newest(store, selection, limit + 1, before)]
    memories = await without_dead_links(store, [each.memory for each in results[:limit]])
    wanted = [ScoredMemory(memory, *each[1:]) for memory, each in zip(memories, results, strict=False)]
    items = reply.fit(wanted, 2**62 if whole else reply.budget(limit), explain=explain)
    answer: dict[str, Any] = {"memories": items}
    more = []
    if any("cut" in item for item in items):
        more.append("Memories marked cut were shortened; get shows one whole.")
    if len(results) > len(items) and (not phrasings or skipped + len(items) <= _DEEPEST):
        last = results[len(items) - 1].memory
        at = f"n{skipped + len(items)}" if phrasings else f"t{times.to_micros(last['created_at'])}.{last['id']}"
        answer["cursor"] = at
        more.append("For more, repeat the call with this cursor.")
    return answer | {"more": " ".join(more)} if more else answer
