"""Serving from a plugin that has only the six members."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from hanzo_recall.errors import BackendError
from hanzo_recall.model.memory import without_unset
from hanzo_recall.plugins.protocol import MemoryBackendPlugin
from hanzo_recall.recall.paging import results_seen
from hanzo_recall.recall.reply import shown
from hanzo_recall.recall.search import ScoredMemory


def covers(scopes: Collection[str] | None) -> bool:
    """Whether a read of these scopes asks for all that the plugin holds, which is whatever was saved with no scope."""
    return not scopes or "*" in scopes or ("global" in scopes and ("project" in scopes or "session/*" in scopes))


def can_store(item: Mapping[str, Any]) -> bool:
    """Whether these arguments of `remember` hold nothing that the plugin would lose."""
    return not any(value for name, value in item.items() if name not in ("content", "metadata"))


async def store(plugin: MemoryBackendPlugin, item: Mapping[str, Any]) -> str:
    return str(await plugin.store_memory(item["content"], item["metadata"] or {}))


async def retrieve(plugin: MemoryBackendPlugin, query: str, limit: int, cursor: str | None) -> list[Any]:
    seen = results_seen(cursor)
    rows = await plugin.retrieve_memory(query, seen + limit)
    try:
        found = [
            ScoredMemory(
                without_unset({**row, "id": str(row.get("id", "")), "content": str(row["content"])}),
                float(row.get("score") or 0),
                {},
                confidence=1.0,  # The plugin's scores have no known scale, so no match is marked weak.
            )
            for row in to_jsonable_python(rows[seen : seen + limit], fallback=str)
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise BackendError(f"{plugin.name} must return a list of dicts with id and content. Fix the plugin.") from error
    return list(map(shown, found))
