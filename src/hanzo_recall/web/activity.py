"""The timeline: what happened to memories, read from the times that each one keeps."""

from collections.abc import Iterator
from heapq import nlargest
from typing import NamedTuple

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import labels, times
from hanzo_recall.model.fields import Limit, Query, Scopes
from hanzo_recall.model.memory import EDITABLE, Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.recall.browsing import pages
from hanzo_recall.service import MemoryService
from hanzo_recall.service.operation import Reply, operation

_PREVIEW = 240
_PRESENT = ("9999-12-31T23:59:59.999999+00:00", "")


class Event(NamedTuple):
    at: str
    id: str
    kind: str
    scope: str
    content: str
    author: str
    fields: tuple[str, ...] = ()


@operation
async def activity(
    service: MemoryService, *, limit: Limit = 50, scope: Scopes = "*", cursor: Query | None = None
) -> Reply:
    """When memories were saved, edited, superseded, forgotten or otherwise changed, newest first."""
    store, before = await service.store(), _place(cursor) if cursor else _PRESENT
    scopes = service.caller.reading(scope)
    where = Filter() if scopes is None else Filter().having(*map(labels.scope, scopes))
    saved = await store.scan(where, limit + 1, (times.to_micros(before[0]), before[1]))
    events = [_event(memory, memory["created_at"], "saved") for memory in map(unpack, saved)]
    kinds = labels.CHANGED_DAYS, labels.FORGOTTEN_DAYS
    for day in sorted({labels.value_of(label) for label in await store.tally(kinds, where)}, reverse=True):
        if len(events) > limit and day < events[-1].at[:10]:
            break
        if day > before[0][:10]:
            continue
        async for page in pages(store, where.having(*(kind + day for kind in kinds))):
            changes = (event for record in page for event in _changes(unpack(record)))
            events = nlargest(limit + 1, [*events, *(e for e in changes if e.at[:10] == day and e[:2] < before)])
    reply: Reply = {"events": [{k: v for k, v in event._asdict().items() if v} for event in events[:limit]]}
    return reply | ({"cursor": " ".join(events[limit - 1][:2])} if len(events) > limit else {})


def _changes(memory: Memory) -> Iterator[Event]:
    edits = {version["until"]: version for version in memory.get("history", ())}
    for at, version in edits.items():
        yield _event(memory, at, "edited")._replace(fields=tuple(name for name in EDITABLE if name in version))
    if "superseded_at" in memory:
        yield _event(memory, memory["superseded_at"], "superseded")
    if "forgotten_at" in memory:
        yield _event(memory, memory["forgotten_at"], "forgotten")
    # Restoring keeps no version, and nor, for this caller, does a move from a hidden scope.
    if "updated_at" in memory and memory["updated_at"] not in edits:
        yield _event(memory, memory["updated_at"], "changed")


def _event(memory: Memory, at: str, kind: str) -> Event:
    """A memory names only its last writer, so earlier events have no author."""
    history = memory.get("history")
    written = history[-1]["until"] if history else memory["created_at"]
    content = memory["content"][:_PREVIEW] + "…" * (len(memory["content"]) > _PREVIEW)
    return Event(at, memory["id"], kind, memory["scope"], content, memory.get("author", "") if at == written else "")


def _place(cursor: str) -> tuple[str, str]:
    at, _, memory_id = cursor.partition(" ")
    try:
        if "\0" in memory_id:
            raise ValueError(cursor)
        return times.canonical(at), memory_id
    except ValueError:
        raise InvalidInput("cursor: this is not from an earlier page. Leave it out to start again.") from None
