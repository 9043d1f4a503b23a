"""Fitting results into a reply that an agent can afford to read."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json

from hanzo_recall.model.memory import Memory
from hanzo_recall.recall.search import ScoredMemory

_SHOWN = (
    *("id", "content", "created_at", "scope", "tags", "metadata", "thread", "pinned", "updated_at"),
    *("expires_at", "links", "author", "superseded_by", "forgotten_at"),
)
# What a cut memory gives up, in this order, before its content is squeezed below a useful size.
_BULKY = ("metadata", "links", "tags", "thread", "scope")
_LEAST = 600
_LEAD = 80


def budget(limit: int) -> int:
    """Bytes for the memories of one reply. The default limit leaves room, in 10 KB, for the rest of it."""
    return 9_000 + 400 * max(limit - 10, 0)


def brief(memory: Memory) -> dict[str, Any]:
    """A memory without its history and bookkeeping."""
    fields: dict[str, Any] = dict(memory)
    return {name: fields[name] for name in _SHOWN if name in fields}


def shown(found: ScoredMemory, *, explain: bool) -> dict[str, Any]:
    item = brief(found.memory)
    if found.signals is not None:
        item["score"] = round(found.score, 3)
        if explain:
            item["explain"] = {name: round(part, 3) for name, part in found.signals.items() if part}
    return item


def fit(results: Sequence[ScoredMemory], room: int, *, explain: bool) -> list[dict[str, Any]]:
    """The results that fit in `room` bytes, from the first. Long ones are cut to an equal share."""
    items = [shown(each, explain=explain) for each in results]
    if len(to_json(items)) <= room:
        return items
    sizes = [len(to_json(item)) + 1 for item in items]
    share, left = room, room
    for done, size in enumerate(sorted(sizes)):
        share = left // (len(sizes) - done)
        if size > share:
            break
        left -= size
    share = max(share, _LEAST)
    fitted = []
    for item, size, each in zip(items, sizes, results, strict=True):
        if size > share:
            item = cut(item, share - 1, each.snippet_at)
        room -= min(size, share)
        if room < 0:
            break
        fitted.append(item)
    return fitted


def cut(item: dict[str, Any], room: int, snippet_at: int = 0) -> dict[str, Any]:
    """Shorten an item to `room` bytes of JSON, keeping the content around `snippet_at`."""
    content = item["content"]
    item = {**item, "content": "……", "cut": True}
    wanted = min(len(content), room // 2)
    for name in _BULKY:
        if room - len(to_json(item)) < wanted:
            item.pop(name, None)
    space = max(room - len(to_json(item)), 2)
    length = min(space, len(content))
    while True:
        start = max(min(snippet_at - min(_LEAD, length // 4), len(content) - length), 0)
        part = content[start : start + length]
        if (size := len(to_json(part))) <= space:
            break
        length = min(length - 1, length * space // size)
    item["content"] = "…" * (start > 0) + part + "…" * (start + length < len(content))
    return item
