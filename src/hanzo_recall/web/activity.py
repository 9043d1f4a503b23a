"""The timeline: what happened to memories, read from their histories."""

from collections.abc import Iterator
from heapq import nlargest
from typing import NamedTuple, cast

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import history, labels, times
from hanzo_recall.model.fields import Limit, Query, Scopes
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.model.results import ActivityEvent, ActivityResult
from hanzo_recall.plugins.scanning import pages
from hanzo_recall.service import MemoryService
from hanzo_recall.service.operation import operation

_PREVIEW_CHARS = 240
_KINDS = {
    "save": "saved",
    "edit": "edited",
    "repeat": "edited",
    "import": "edited",
    "supersede": "superseded",
    "forget": "forgotten",
    "restore": "changed",
}
_END_OF_TIME = ("9999-12-31T23:59:59.999999+00:00", "")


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
) -> ActivityResult:
    """When memories were saved, edited, superseded, forgotten or otherwise changed, newest first."""
    store, before = await service.store(), _parse_cursor(cursor) if cursor else _END_OF_TIME
    scopes = service.caller.reading(scope)
    where = Filter(without=(labels.PURGED,))
    where = where if scopes is None else where.having(*map(labels.scope, scopes))
    # A memory that was never changed or backdated has no label for its one event, which is at its date.
    dated = where._replace(without=(labels.PURGED, labels.CHANGED))
    saved = await store.scan(dated, limit + 1, (times.to_micros(before[0]), before[1]))
    events = [event for record in saved for event in _events(unpack(record))]
    for day in sorted(map(labels.value_of, await store.tally([labels.CHANGED_DAYS], where)), reverse=True):
        if len(events) > limit and day < events[-1].at[:10]:
            break
        if day > before[0][:10]:
            continue
        async for page in pages(store, where.having(labels.CHANGED_DAYS + day)):
            changes = (event for record in page for event in _events(unpack(record)))
            events = nlargest(limit + 1, [*events, *(e for e in changes if e.at[:10] == day and e[:2] < before)])
    shown = [cast(ActivityEvent, {k: v for k, v in event._asdict().items() if v}) for event in events[:limit]]
    return {"events": shown, "cursor": " ".join(events[limit - 1][:2])} if len(events) > limit else {"events": shown}


def _events(memory: Memory) -> Iterator[Event]:
    """Each with the text and the scope that the memory had then."""
    for place, (event, then) in enumerate(history.states(memory)):
        if kind := _KINDS.get(event["action"]):
            fields = tuple(history.fields_changed(event)) if place else ()
            content = then["content"][:_PREVIEW_CHARS] + "…" * (len(then["content"]) > _PREVIEW_CHARS)
            yield Event(event["at"], memory["id"], kind, then["scope"], content, event.get("by", ""), fields)


def _parse_cursor(cursor: str) -> tuple[str, str]:
    at, _, memory_id = cursor.partition(" ")
    try:
        if "\0" in memory_id:
            raise ValueError(cursor)
        return times.canonical(at), memory_id
    except ValueError:
        raise InvalidInput("cursor: this is not from an earlier page. Leave it out to start again.") from None
