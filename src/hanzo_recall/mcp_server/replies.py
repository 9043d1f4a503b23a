"""Fitting the service's whole replies to what a model can afford to read.

The command line and the HTTP API reply as the tools do, unless given `whole`, so this imports nothing of the SDK.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import to_json

from hanzo_recall.recall.detail import history_page
from hanzo_recall.recall.paging import next_cursor
from hanzo_recall.recall.shortening import cut, shortened
from hanzo_recall.service import MemoryService
from hanzo_recall.service.operation import Reply, check

# Some clients cut a reply at 10 KB. This leaves room for a cursor and notices.
REPLY_BYTES = 9_000
_BYTES_PER_EXTRA_RESULT = 400
_SMALLEST_RESULT_BYTES = 600
_RELATED = {"similar": 400, "later": 400, "replaced": 250}
"""The fields that list other memories, and the bytes for each of those."""
_HISTORY_PAGE = 8
_SMALLEST_HISTORY_BYTES = 2_000


async def remember(service: MemoryService, /, **arguments: Any) -> Reply:
    reply = await service.remember(**arguments)
    return {**reply, **_short_related(reply)}


async def recall(service: MemoryService, /, **arguments: Any) -> Reply:
    """A page that fits the budget for its limit, unless `whole` is set, and says in words how to get the rest."""
    reply: Reply = dict(await service.recall(**arguments))
    asked = check(MemoryService.recall, {name: arguments.get(name) for name in ("limit", "cursor", "whole")})
    if not asked["whole"]:
        found = reply["memories"]
        # Related memories get their room first, so that they never squeeze out the text of their own result.
        related = [_short_related(each) for each in found]
        bare = [{name: value for name, value in each.items() if name not in _RELATED} for each in found]
        room = max(budget(asked["limit"]) - sum(len(to_json(each)) for each in related if each), REPLY_BYTES // 3)
        reply["memories"] = [item | more for item, more in zip(fit(bare, room), related, strict=False)]
        if len(reply["memories"]) < len(found) and (cursor := next_cursor(asked["cursor"], reply["memories"])):
            reply["cursor"] = cursor
    more = []
    if any("cut" in each for each in reply["memories"]):
        more.append("Memories marked cut were shortened; get shows one whole.")
    if "cursor" in reply:
        more.append("For more, repeat the call with this cursor.")
    return reply | {"more": " ".join(more)} if more else reply


async def get(service: MemoryService, /, *, whole: Any = None, **arguments: Any) -> Reply:
    """The whole memory, and one page of its history if not all of it fits. `limit=1` gives a version uncut."""
    asked = check(MemoryService.get, arguments)
    memory: Reply = dict(await service.get(asked["id"]))
    page = history_page(memory, asked["limit"], asked["cursor"])
    if _is_set(whole) or asked["limit"] == 1 or len(to_json(page)) <= REPLY_BYTES:
        return page
    return _with_short_history(history_page(memory, asked["limit"] or _HISTORY_PAGE, asked["cursor"]))


async def update(service: MemoryService, /, *, whole: Any = None, **arguments: Any) -> Reply:
    unshortened = _is_set(whole)
    memory: Reply = dict(await service.update(**arguments))
    return memory if unshortened else updated(memory)


def updated(memory: Reply) -> Reply:
    """The reply to an update. The model has just written or read the text, so a very long one is cut."""
    memory = history_page(memory, _HISTORY_PAGE)
    present = shortened({**memory, "history": []}, REPLY_BYTES - _SMALLEST_HISTORY_BYTES)
    return _with_short_history(present | {"history": memory["history"]})


def _is_set(whole: Any) -> bool:
    return whole not in (None, False) and bool(check(MemoryService.recall, {"whole": whole})["whole"])


def budget(limit: int) -> int:
    """Bytes for the memories of one page."""
    return REPLY_BYTES + _BYTES_PER_EXTRA_RESULT * max(limit - 10, 0)


def fit(results: Sequence[Mapping[str, Any]], room: int, smallest: int = _SMALLEST_RESULT_BYTES) -> list[Reply]:
    """The results that fit in `room` bytes, from the first. Long ones are cut to an equal share, around the match."""
    items = [{name: value for name, value in each.items() if name != "match_at"} for each in results]
    if len(to_json(items)) <= room:
        return items
    sizes = [len(to_json(item)) + 1 for item in items]
    share = max(_equal_share(sizes, room), smallest)
    fitted = []
    for item, size, result in zip(items, sizes, results, strict=True):
        room -= min(size, share)
        if room < 0:
            break
        fitted.append(cut(item, share - 1, result.get("match_at", 0)) if size > share else item)
    return fitted


def _equal_share(sizes: list[int], room: int) -> int:
    """What each large item may take, once the smaller ones have all that they need."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return max(sizes)


def _short_related(reply: Mapping[str, Any]) -> Reply:
    """The reply's lists of related memories, shortened."""
    return {name: [shortened(each, room) for each in reply[name]] for name, room in _RELATED.items() if name in reply}


def _with_short_history(memory: Reply) -> Reply:
    room = max(REPLY_BYTES - len(to_json({**memory, "history": []})), _SMALLEST_HISTORY_BYTES)
    return memory | {"history": fit(memory["history"], room, smallest=0)}
