"""What the operations for browsing and bulk changes return. See `results` for the conventions."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from hanzo_recall.model.results import Change, MemoryFields, MemoryText, Result


class FacetsResult(Result):
    """With `more`, there are more matches than were counted. `periods` has a count for each pair of edges.

    `first_day` is the UTC date of the oldest memory. A search does not give it.
    """

    total: int
    more: bool
    scopes: dict[str, int]
    tags: dict[str, int]
    kinds: dict[str, int]
    periods: list[int]
    first_day: NotRequired[str]


class MatchingResult(Result):
    ids: list[str]
    more: bool


class Step(Change):
    """`before` and `after` hold the fields that it changed."""

    before: dict[str, Any]
    after: dict[str, Any]


class Related(TypedDict):
    """`type` is a link's, or `replaced` or `superseded by`."""

    id: str
    type: str
    content: str
    direction: NotRequired[str]
    until: NotRequired[str]


class InspectResult(MemoryText, MemoryFields, Result):
    """Metadata comes as JSON text, since JavaScript would round its large numbers."""

    state: str
    version: int
    metadata_text: str
    steps: list[Step]
    related: list[Related]
    superseded_at: NotRequired[str]
    source: NotRequired[dict[str, str]]


class Turn(MemoryText, MemoryFields):
    pass


class ThreadResult(Result):
    memories: list[Turn]
    total: int
    cursor: NotRequired[str]


class PulseResult(Result):
    mark: str


class BulkResult(Result):
    """`skipped` counts those that are gone or read-only. `undo` is what the operation of that name takes."""

    count: int
    skipped: int
    undo: str
