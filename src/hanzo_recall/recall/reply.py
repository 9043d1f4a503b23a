"""A search result as callers get it."""

from collections.abc import Mapping
from typing import Any

from hanzo_recall.model.memory import Memory, kind_of
from hanzo_recall.recall.confidence import WEAK
from hanzo_recall.recall.search import ScoredMemory

_SHOWN = (
    *("id", "content", "created_at", "scope", "key", "tags", "metadata", "thread", "pinned", "updated_at"),
    *("expires_at", "links", "author", "superseded_by", "forgotten_at"),
)


def shown(found: ScoredMemory, *, explain: bool = False) -> dict[str, Any]:
    """The whole memory without its history and bookkeeping, and with how it ranked."""
    fields: Mapping[str, Any] = found.memory
    item = {name: fields[name] for name in _SHOWN if name in fields}
    item["kind"] = kind_of(found.memory)
    if found.signals is not None:
        item["score"] = round(found.score, 3)
        if found.confidence < WEAK:
            item["weak"] = True
        if explain:
            item["explain"] = {name: round(part, 3) for name, part in found.signals.items() if part}
    if found.snippet_at:
        item["match_at"] = found.snippet_at
    if found.later:
        item["later"] = list(map(_text, found.later))
    if found.replaced:
        item["replaced"] = list(map(_text, found.replaced))
    return item


def _text(memory: Memory) -> dict[str, str]:
    return {"id": memory["id"], "content": memory["content"], "created_at": memory["created_at"]}
