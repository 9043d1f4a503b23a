"""One page of a recall, and the cursor that leads to the next.

A search's cursor is `n` and the number of results seen. A listing's is `t` and the time and id of the last one seen.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from hanzo_recall.embedding.meaning import Meaning
from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import limits, times
from hanzo_recall.model.memory import kind_of
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.browsing import newest
from hanzo_recall.recall.confidence import WEAK
from hanzo_recall.recall.detail import without_dead_links
from hanzo_recall.recall.reply import shown
from hanzo_recall.recall.search import ScoredMemory, search
from hanzo_recall.recall.selection import Selection, narrowed

_RANK_CURSOR = re.compile(r"n(\d{1,5})", re.ASCII)
_TIME_CURSOR = re.compile(r"t(-?\d{1,18})\.([^\0]+)", re.ASCII)
# A first page of nothing but weak matches is cut short, unless more than usual were asked for.
_WEAK_SHOWN, _USUAL_LIMIT = 3, 10
_DEEPEST = 10 * limits.RESULTS
_BAD_CURSOR = "cursor: this is not from an earlier page of the same recall. Leave it out to start again."


async def page(
    store: Store,
    meaning: Meaning,
    phrasings: Sequence[str],
    selection: Selection,
    *,
    limit: int,
    cursor: str | None,
    explain: bool = False,
) -> dict[str, Any]:
    """The reply to a recall."""
    if selection.comparisons:
        selection = await narrowed(store, selection)
    if phrasings:
        seen = results_seen(cursor)
        results = (await search(store, meaning, phrasings, selection, seen + limit + 1))[seen:]
        if not seen and _WEAK_SHOWN < limit <= _USUAL_LIMIT and all(map(_is_chance, results)):
            limit = _WEAK_SHOWN
    else:
        results = [ScoredMemory(memory) for memory in await newest(store, selection, limit + 1, _last_seen(cursor))]
    memories = await without_dead_links(store, [each.memory for each in results[:limit]])
    items = [shown(ScoredMemory(m, *each[1:]), explain=explain) for m, each in zip(memories, results, strict=False)]
    following = next_cursor(cursor, items) if len(results) > limit else None
    return {"memories": items, "cursor": following} if following else {"memories": items}


def _is_chance(found: ScoredMemory) -> bool:
    """In a chat, the message that answers a question often has none of its words."""
    return found.confidence < WEAK and ("thread" not in found.memory or kind_of(found.memory) == "document")


def next_cursor(cursor: str | None, items: Sequence[Mapping[str, Any]]) -> str | None:
    """The cursor for what follows `items`, the first results of the page at `cursor`. None past the deepest rank."""
    last = items[-1]
    if "score" not in last:
        return f"t{times.to_micros(last['created_at'])}.{last['id']}"
    seen = results_seen(cursor) + len(items)
    return f"n{seen}" if seen <= _DEEPEST else None


def results_seen(cursor: str | None) -> int:
    if not cursor:
        return 0
    if not (match := _RANK_CURSOR.fullmatch(cursor)) or int(match[1]) > _DEEPEST:
        raise InvalidInput(_BAD_CURSOR)
    return int(match[1])


def _last_seen(cursor: str | None) -> tuple[int, str] | None:
    if not cursor:
        return None
    if not (match := _TIME_CURSOR.fullmatch(cursor)):
        raise InvalidInput(_BAD_CURSOR)
    return int(match[1]), match[2]
