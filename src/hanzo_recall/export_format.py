"""A memory as a line of an export, and back. What is read is held to the same limits as `remember`."""

from functools import cache
from typing import Annotated, Any, Literal, Required

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError
from pydantic_core import to_json
from typing_extensions import TypedDict

from hanzo_recall.errors import InvalidInput
from hanzo_recall.migrations import format1
from hanzo_recall.model import history, limits, merge, times
from hanzo_recall.model.fields import Content, Ids, JsonObject, Links, Name, Scope, Tags, Text, Time, describe
from hanzo_recall.model.memory import (
    EDITABLE,
    ENDINGS,
    Action,
    Event,
    Kind,
    Memory,
    kind_of,
    marked_id,
    marker_id,
    without_unset,
)

VERSION = 2
"""The version of the export that this release writes. It refuses a newer one."""
VERSION_FIELD = "format_version"
LINE_BYTES = 128 * 2**20
_ORDER = tuple(Memory.__annotations__)
_WITHOUT_EVENTS = "Remove `events` to import the present version alone."


def _printable(text: str) -> str:
    if not text.isprintable() or text != text.strip():
        raise ValueError("holds a control character, or a space at an end; remove it")
    if marked_id(text):
        raise ValueError("is not a memory's; remove it")
    return text


_Id = Annotated[Name, AfterValidator(_printable)]


class _Version(TypedDict, total=False):
    until: Required[Time]
    content: Content
    scope: Scope
    tags: Tags | None
    metadata: JsonObject | None
    thread: Text | None
    created_at: Time
    expires_at: Time | None
    pinned: bool | None
    links: Links | None


class _Cells(TypedDict, total=False):
    content: Content
    scope: Scope
    created_at: Time
    updated_at: Time
    kind: Kind
    key: Name
    tags: Tags
    metadata: JsonObject
    thread: Text
    expires_at: Time
    pinned: bool
    links: Links
    superseded_by: _Id
    superseded_at: Time
    forgotten_at: Time
    author: Text


_Count = Annotated[int, Field(ge=0, lt=2**62)]


class _Event(TypedDict, total=False):
    action: Required[Action]
    at: Required[Time]
    clock: Required[_Count]
    version: _Count
    by: Text
    set: dict[str, Any]
    unset: list[str]
    base: _Count
    digest: Name


class _Fields(_Cells, total=False):
    id: _Id
    position: _Count
    saved_at: Time
    history: Annotated[list[_Version], Field(max_length=limits.VERSIONS)]
    events: Annotated[list[_Event], Field(min_length=1)]
    source: Annotated[dict[Text, Annotated[str, Field(max_length=limits.QUERY_CHARS)]], Field(max_length=limits.TAGS)]


class _Purge(TypedDict, total=False):
    reason: Required[Literal["request", "overdue", "undo"]]
    seen: list[Name]


class _Marker(TypedDict):
    id: _Id
    scope: Scope
    created_at: Time
    purged: _Purge


class _Replaced(TypedDict):
    supersedes: Ids


def line_of(memory: Memory) -> str:
    """`history` is there for readers of the file. An import goes by `events`. A marker has no `content`."""
    if "purged" in memory:
        kept = {name: memory.get(name) for name in _Marker.__annotations__}
        return to_json({VERSION_FIELD: VERSION, **kept}).decode() + "\n"
    fields = {name: memory.get(name) for name in _ORDER if name in memory} | {"kind": kind_of(memory)}
    versions = {"history": earlier} if (earlier := history.earlier_versions(memory)) else {}
    return to_json({VERSION_FIELD: VERSION, **fields, **versions}).decode() + "\n"


def checked(fields: dict[str, Any]) -> Memory:
    """A memory from fields, where None and an empty text mean "not given"."""
    given = {name: value for name, value in fields.items() if (value is not None and value != "") or name == "content"}
    if "content" not in given:
        raise InvalidInput("content: is required.")
    return without_unset(_validated(_Fields, given))


def checked_export(fields: dict[str, Any]) -> Memory:
    """The memory on a line of one of our exports, of any format."""
    if fields[VERSION_FIELD] < VERSION:
        old = {"created_at": times.to_text(times.now()), **checked({**fields, "events": None})}
        return format1.upgrade(old)
    if not fields.get("events"):
        return checked({**fields, "history": None})
    # A merge may have taken the present fields past a limit, so it is the events that are checked.
    kept = {name: fields.get(name) for name in ("id", "events", *history.UNVERSIONED)}
    outline = checked({**kept, "content": "-"})
    memory = history.rebuilt(outline, sorted(map(_checked_event, outline["events"]), key=merge.rank))
    if not memory.keys() >= {"content", "scope", "created_at"}:
        raise InvalidInput(f"events: the first save is missing. {_WITHOUT_EVENTS}")
    # What was changed in the file, or by an option of the import, is one more edit.
    differing = {name: fields.get(name) for name in (*EDITABLE, *ENDINGS) if fields.get(name) != memory.get(name)}
    edits = dict.fromkeys(differing) | _validated(_Cells, {name: new for name, new in differing.items() if new})
    if not all(edits.get(name, True) for name in ("content", "scope", "created_at")):
        raise InvalidInput("content, scope and created_at are required beside `events`.")
    return history.revise(memory, edits, at=history.events_of(memory)[-1]["at"])


def checked_marker(fields: dict[str, Any]) -> Memory:
    """The marker of a purge, from its line in a sync folder."""
    valid = _validated(_Marker, {**fields, "id": marked_id(str(fields.get("id")))})
    return {
        "id": marker_id(valid["id"]),
        "content": "",
        "scope": valid["scope"],
        "created_at": valid["created_at"],
        "purged": valid["purged"],
    }


def _checked_event(event: Event) -> Event:
    written = event.get("set", {})
    orders = {cell: names for cell, names in written.items() if cell.startswith(history.ORDER)}
    valid = history.cells_of(_validated(_Cells, history.fields_of(written)))
    if valid | orders != written or not all(isinstance(name, str) for names in orders.values() for name in names):
        raise InvalidInput(f"events: one is not as it was exported. {_WITHOUT_EVENTS}")
    return event


def checked_ids(supersedes: object) -> list[str]:
    return list(_validated(_Replaced, {"supersedes": supersedes})["supersedes"])


def checked_scope(scope: str) -> str:
    return str(_validated(_Fields, {"content": "-", "scope": scope})["scope"])


def _validated(shape: type, given: dict[str, Any]) -> dict[str, Any]:
    try:
        return _adapter(shape).validate_python(given)
    except ValidationError as error:
        raise InvalidInput(describe(error, [])) from error


@cache
def _adapter(shape: type) -> TypeAdapter[dict[str, Any]]:
    return TypeAdapter(shape)
