"""What the operations return. These are plain dicts of JSON data, and the HTTP API's schemas are made from them.

Times are ISO 8601 in UTC. A field of a memory that is empty or false is left out. `cut` and `more` appear only in
replies that were shortened for a model, never in Python.
"""

from typing import Any, Literal, NotRequired, Required

# Before Python 3.12, pydantic cannot read the standard library's TypedDict.
from typing_extensions import TypedDict

from hanzo_recall.model.memory import Kind


class Result(TypedDict, total=False):
    notices: list[str]


class Link(TypedDict):
    """`direction` is set on a link that another memory has to this one."""

    id: str
    type: str
    direction: NotRequired[Literal["in"]]


class MemoryText(TypedDict, total=False):
    id: Required[str]
    content: Required[str]
    created_at: str
    cut: bool


class SimilarMemory(MemoryText, total=False):
    """`weak` says that it is only loosely related."""

    weak: bool


class MemoryFields(TypedDict, total=False):
    id: Required[str]
    kind: Required[Kind]
    created_at: str
    scope: str
    key: str
    tags: list[str]
    metadata: dict[str, Any]
    thread: str
    pinned: bool
    links: list[Link]
    author: str
    updated_at: str
    expires_at: str
    superseded_by: str
    forgotten_at: str


class Ranking(TypedDict, total=False):
    """Only a search gives these. `match_at` is the offset, in a long content, of the part that matched.

    `weak` marks a match that is likely to be chance. `later` has newer notes that may correct this memory, and
    `replaced` the superseded memories that it was found by.
    """

    weak: bool
    later: list[MemoryText]
    replaced: list[MemoryText]
    score: float
    explain: dict[str, float]
    match_at: int


class RankedMemory(MemoryText, MemoryFields, Ranking):
    pass


class RecallResult(Result, total=False):
    memories: Required[list[RankedMemory]]
    cursor: str
    more: str


class SearchHit(MemoryFields, Ranking):
    parts: list[str]


class SearchResult(Result, total=False):
    memories: Required[list[SearchHit]]
    cursor: str


class EarlierVersion(TypedDict, total=False):
    """The text until then, and the old value of each field that changed. With an `id`, it is a superseded memory."""

    until: Required[str]
    content: Required[str]
    id: str
    scope: str
    kind: Kind | None
    tags: list[str] | None
    metadata: dict[str, Any] | None
    thread: str | None
    pinned: bool | None
    links: list[Link] | None
    created_at: str
    expires_at: str | None
    cut: bool


class Change(TypedDict, total=False):
    action: Required[str]
    at: Required[str]
    by: str
    fields: list[str]


class MemoryDetail(MemoryText, MemoryFields, Result, total=False):
    """`history` and `changes` are oldest first, and `cursor` leads to earlier ones."""

    version: Required[int]
    history: Required[list[EarlierVersion]]
    changes: Required[list[Change]]
    cursor: str
    superseded_at: str
    superseded: list[str]
    source: dict[str, str]
    redacted: list[str]


class ActivityEvent(TypedDict):
    at: str
    id: str
    kind: str
    scope: str
    content: str
    author: NotRequired[str]
    fields: NotRequired[list[str]]


class ActivityResult(Result):
    events: list[ActivityEvent]
    cursor: NotRequired[str]


class SavedMemory(TypedDict, total=False):
    """`repeat` says that it was there already. `redacted` names the fields that lost a credential."""

    id: Required[str]
    repeat: bool
    version: int
    superseded: list[str]
    redacted: list[str]


class RememberResult(SavedMemory, Result):
    similar: list[SimilarMemory]


class RememberManyResult(Result):
    """One entry for each memory that was given, in the same order."""

    saved: list[SavedMemory]


class CountResult(Result):
    """A dry run also counts by scope."""

    count: int
    scopes: NotRequired[dict[str, int]]


class MoveResult(Result):
    count: int
    scope: str


FindingKind = Literal["credential", "conflict", "duplicate", "moved", "scopes", "tags", "correction"]


class FindingText(TypedDict):
    """`at` is when the text was written. Credentials in it are masked."""

    id: str
    content: str
    scope: str
    at: str


class Finding(TypedDict):
    """`subjects` are ids with their `memories`, the older first; or names with their `counts`, the best first."""

    kind: FindingKind
    subjects: list[str]
    verdicts: list[str]
    memories: NotRequired[list[FindingText]]
    counts: NotRequired[list[int]]


class TidyResult(Result):
    """`counts` has the number of findings of each kind, listed or not."""

    findings: list[Finding]
    counts: dict[str, int]


class TidyRunResult(Result):
    run: str
    count: int


class OverviewResult(Result):
    scopes: dict[str, int]
    tags: dict[str, int]
    days: dict[str, int]


class BackendStatus(TypedDict, total=False):
    name: Required[str]
    role: Required[str]
    health: str
    capabilities: list[str]
    location: str | None
    scopes: list[str]
    count: int
    lag: int
    lag_at_least: bool
    error: str


class BackendsResult(Result):
    """`message` says what `enable`, `disable` or `use` did."""

    backends: list[BackendStatus]
    message: NotRequired[str]


class MigrationResult(Result):
    format: int
    migrated: list[str]


class SyncedFolder(TypedDict):
    """`received` counts the memories that changed here, and `sent` the lines that were written."""

    folder: str
    machine: str
    scopes: list[str]
    conversations: bool
    received: int
    sent: int
    held_back: int
    problems: list[str]


class SyncResult(Result):
    folders: list[SyncedFolder]


class SyncMachine(TypedDict):
    name: str
    last_exchange: str
    own: bool


class SyncStatus(TypedDict):
    folder: str
    automatic: bool
    scopes: list[str]
    machines: list[SyncMachine]
    problems: list[str]


class StatusResult(Result, total=False):
    """`memories` is null if the backend cannot count. A token gets only the counts and `scope`."""

    memories: Required[int | None]
    superseded: int
    expired: int
    forgotten: int
    scope: str
    project: dict[str, Any]
    meaning: dict[str, Any]
    sync: list[SyncStatus]
    backends: list[BackendStatus]
