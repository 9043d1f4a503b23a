"""Serving from a plugin that has only the six members."""

from collections.abc import Awaitable
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from hanzo_recall.errors import BackendError, RecallError
from hanzo_recall.model.memory import tidy
from hanzo_recall.plugins.protocol import MemoryBackendPlugin
from hanzo_recall.recall.search import Found

T = TypeVar("T")


async def store(plugin: MemoryBackendPlugin, content: str, metadata: dict[str, Any]) -> str:
    return str(await _answer(plugin, plugin.store_memory(content, metadata)))


async def retrieve(plugin: MemoryBackendPlugin, query: str, limit: int) -> list[Found]:
    rows = await _answer(plugin, plugin.retrieve_memory(query, limit))
    try:
        return [
            Found(tidy({**row, "content": str(row["content"])}), float(row.get("score") or 0), {})
            for row in to_jsonable_python(rows[:limit], fallback=str)
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise BackendError(f"{plugin.name} must return a list of dicts with id and content. Fix the plugin.") from error


async def _answer(plugin: MemoryBackendPlugin, call: Awaitable[T]) -> T:
    try:
        return await call
    except RecallError:
        raise
    except Exception as error:
        raise BackendError(f"{plugin.name} failed: {error!r}. Run `hanzo-recall doctor`.") from error
