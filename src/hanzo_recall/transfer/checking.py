"""The fields of an imported memory, held to the same limits as `remember`."""

from functools import cache
from typing import Annotated, Any, Required

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import limits
from hanzo_recall.model.fields import Content, Ids, JsonObject, Links, Name, Scope, Scopes, Tags, Text, Time, describe
from hanzo_recall.model.memory import Memory, tidy

VERSION = 1
"""The version of the export that this release writes. It refuses a newer one."""
VERSION_FIELD = "format_version"


def _printable(text: str) -> str:
    if not text.isprintable() or text != text.strip():
        raise ValueError("holds a control character, or a space at an end; remove it")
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


class _Fields(TypedDict, total=False):
    id: _Id
    content: Required[Content]
    scope: Scope
    created_at: Time
    updated_at: Time
    tags: Tags
    metadata: JsonObject
    thread: Text
    position: Annotated[int, Field(ge=0, lt=2**62)]
    expires_at: Time
    pinned: bool
    links: Links
    history: Annotated[list[_Version], Field(max_length=limits.VERSIONS)]
    superseded_by: _Id
    superseded_at: Time
    forgotten_at: Time
    author: Text
    source: Annotated[dict[Text, Annotated[str, Field(max_length=limits.QUERY_CHARS)]], Field(max_length=limits.TAGS)]


class _Filters(TypedDict):
    scope: Scopes
    tags: Tags


class _Replaced(TypedDict):
    supersedes: Ids


def checked(fields: dict[str, Any]) -> Memory:
    """A memory from fields, where None and an empty text mean "not given"."""
    given = {name: value for name, value in fields.items() if (value is not None and value != "") or name == "content"}
    return tidy(_validated(_Fields, given))


def checked_ids(supersedes: object) -> list[str]:
    return list(_validated(_Replaced, {"supersedes": supersedes})["supersedes"])


def checked_scope(scope: str) -> str:
    return str(_validated(_Fields, {"content": "-", "scope": scope})["scope"])


def checked_filters(scope: object, tags: object) -> tuple[list[str], list[str]]:
    filters = _validated(_Filters, {"scope": scope, "tags": tags})
    return filters["scope"], filters["tags"]


def _validated(shape: type, given: dict[str, Any]) -> dict[str, Any]:
    try:
        return _adapter(shape).validate_python(given)
    except ValidationError as error:
        raise InvalidInput(describe(error, [])) from error


@cache
def _adapter(shape: type) -> TypeAdapter[dict[str, Any]]:
    return TypeAdapter(shape)
