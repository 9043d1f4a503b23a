"""The JSON exports of mem0 and of mcp-memory-service."""

from typing import Any

from hanzo_recall.model import times
from hanzo_recall.transfer.readers.streaming import has_keys, json_items
from hanzo_recall.transfer.readers.values import metadata_of, moment, name_of, ref_of, tags_of
from hanzo_recall.transfer.reading import Entries, Entry, Reader, each
from hanzo_recall.transfer.sources import Source


def _dated(record: dict[str, Any]) -> dict[str, Any]:
    return {"scope": "global", **{name: moment(record.get(name)) for name in ("created_at", "updated_at")}}


def _from_mem0(place: str, record: dict[str, Any]) -> Entries:
    last_day, run = record.get("expiration_date"), record.get("run_id")
    fields = {
        "content": record["memory"],
        "tags": tags_of(record.get("categories")),
        "metadata": metadata_of(record.get("metadata"), agent_id=record.get("agent_id"), role=record.get("role")),
        "thread": f"mem0/{run}" if run else None,
        "expires_at": times.canonical(last_day, end_of_day=True) if last_day else None,
    }
    yield Entry(place, fields | _dated(record), ref_of("mem0", record.get("id")), name_of(record.get("user_id")))


def _from_memory_service(place: str, record: dict[str, Any]) -> Entries:
    fields = {
        "content": record["content"],
        "tags": tags_of(record.get("tags")),
        "metadata": metadata_of(record.get("metadata"), memory_type=record.get("memory_type")),
    }
    yield Entry(place, fields | _dated(record), ref_of("mcp-memory-service", record.get("content_hash")))


def _is_memory_service(source: Source) -> bool:
    marks = "export_metadata", "export_date", "memories.item.content_hash"
    return any(has_keys(source, "memories", mark) for mark in marks)


MEM0 = Reader(
    "mem0 export",
    lambda source: has_keys(source, "results.item.memory") or has_keys(source, "item.memory", "item.id"),
    lambda source: each(json_items(source, "results"), _from_mem0),
)
MEMORY_SERVICE = Reader(
    "mcp-memory-service export",
    _is_memory_service,
    lambda source: each(json_items(source, "memories"), _from_memory_service),
)
