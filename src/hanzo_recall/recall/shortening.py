"""Shortening a memory to a snippet of a given size."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

# These fields are dropped, in this order, until the content can have half of the room.
_DROPPABLE = ("metadata", "links", "tags", "thread", "scope")
_CHARS_BEFORE_MATCH = 80


def cut(memory: Mapping[str, Any], room: int, match_at: int = 0) -> dict[str, Any]:
    """The memory in `room` bytes of JSON, marked `cut`, with the part of its content around `match_at`."""
    content = memory["content"]
    item = {**memory, "content": "……", "cut": True}
    wanted = min(len(content), room // 2)
    for name in _DROPPABLE:
        if room - len(to_json(item)) < wanted:
            item.pop(name, None)
    space = max(room - len(to_json(item)), 2)
    length = min(space, len(content))
    while True:
        start = max(min(match_at - min(_CHARS_BEFORE_MATCH, length // 4), len(content) - length), 0)
        part = content[start : start + length]
        if (size := len(to_json(part))) <= space:
            break
        length = min(length - 1, length * space // size)
    item["content"] = "…" * (start > 0) + part + "…" * (start + length < len(content))
    return item


def shortened(memory: Mapping[str, Any], room: int, match_at: int = 0) -> dict[str, Any]:
    """The memory as it is if it fits in `room` bytes of JSON, and otherwise cut."""
    return dict(memory) if len(to_json(memory)) <= room else cut(memory, room, match_at)
