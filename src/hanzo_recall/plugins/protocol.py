"""The two levels of plugin: six members for the simplest, and the record protocol for a full backend."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, Protocol, runtime_checkable

from hanzo_recall.errors import BackendError, Fenced
from hanzo_recall.model import labels, times
from hanzo_recall.model.memory import without_unset
from hanzo_recall.model.packing import pack, unpack
from hanzo_recall.model.record import Changes, Filter, Hit, Matches, Record, Vectors, closeness, hit_of, idf
from hanzo_recall.model.terms import terms_of

FORMAT = 2
"""The version of the records that this release stores. A backend refuses a newer store, untouched."""

FENCE = "fence/2"
"""The key in a store's state that, while it is set, makes the store refuse writes."""

FORMAT_1_FENCE = "fence"
"""The same key for servers that write format 1. Setting it stops their writes, and not ours."""

# Capabilities. A backend with RECORDS implements all of `Store`, and `nearest` is asked only with VECTORS.
RECORDS = "records"
VECTORS = "vectors"
VECTOR_INDEX = "vector_index"
"""`nearest` uses an index, and so may miss a few of the closest in a large store."""

_PAGE = 10_000


def check_format(found: int, store: str) -> None:
    """Raise `BackendError` if a store of format `found` is too new to open."""
    if found > FORMAT:
        raise BackendError(
            f"{store} has format {found}, from a newer hanzo-recall; this one reads up to {FORMAT}."
            " Upgrade hanzo-recall. The store was left as it is."
        )


def token_of(copy: bool | str) -> str:
    """The fencing token of a write, or "" if it has none."""
    return copy if isinstance(copy, str) else ""


def check_fence(fence: str | None, copy: bool | str, store: str) -> None:
    """Raise `Fenced` unless a write with this `copy` may go ahead while the `FENCE` entry has the text `fence`."""
    if copy is not True and fence != (copy or None):
        raise Fenced(f"{store} has handed over to another backend.")


@runtime_checkable
class MemoryBackendPlugin(Protocol):
    """The least that a backend must be."""

    @property
    def name(self) -> str: ...

    @property
    def capabilities(self) -> list[str]: ...

    async def initialize(self) -> None: ...

    async def shutdown(self) -> None: ...

    async def store_memory(self, content: str, metadata: dict[str, Any]) -> str: ...

    async def retrieve_memory(self, query: str, limit: int = 10) -> list[dict[str, Any]]: ...


class Store(ABC):
    """The record protocol: hold records, filter them before any limit, and find candidates.

    Any number of processes use one store at once, and each sees a write as soon as it returns.
    A failure is a `BackendError` (`Unavailable` if it may pass), never an empty answer.
    """

    @abstractmethod
    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        """Store records durably, each atomically, and return the ids that were refused.

        A record is refused unless its revision is one more than the stored one, which is 0 when there
        is none. Ids in one call are distinct. Raises `Fenced` while `FENCE` is set in the state, and no
        write lands once the call that set it has returned. `copy=True` skips both checks.

        `copy` may also be a fencing token: the text of the `FENCE` entry under which the copy is made. The write
        then raises `Fenced` unless the entry still has that text. A backend may treat a token as `True`.
        """

    @abstractmethod
    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        """Remove records and, as far as the engine allows, every trace of their text. Fenced like `write`."""

    @abstractmethod
    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        """The records that have one of these ids or keys, live or not, in any order."""

    @abstractmethod
    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        """Records in descending order of `(created_at, id)`, starting below `before`."""

    @abstractmethod
    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        """For each label that starts with one of the prefixes, how many records have it. No zeros."""

    @abstractmethod
    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        """Of the records that hold any of these distinct terms, the `limit` that hold the most.

        "Most" is the sum of `idf` over the terms held, each counted once. Of equals, take those
        that were added last (a rewrite keeps a record's place) or, if the store does not know, created last.
        The hits may come in any order, and a `limit` of 0 asks for the counts alone.
        """

    async def vocabulary(self, prefixes: Sequence[str], where: Filter) -> Collection[str]:
        """The distinct terms that start with one of the prefixes, which are not empty and hold no space.

        It may also list the terms of records that fail the filter or are gone, so check each with `match`.
        """
        return ()

    @abstractmethod
    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        """The records in these slots, in any order."""

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        """The records with a vector from `query.model` closest to the one in `query`, by cosine.

        A record is as close as its closest part. The hits carry their vectors, and may come in any order.
        """
        return []

    @abstractmethod
    async def changes(self, cursor: str | None, limit: int) -> Changes:
        """The present state of about `limit` ids that changed after `cursor`; from None, of all ids.

        No change is skipped, however commits interleave. An empty page means "caught up".
        """

    @abstractmethod
    async def state(self, prefix: str = "") -> dict[str, str]:
        """The entries of the store's key-value state (its identity, tokens, leases) whose keys start with `prefix`."""

    @abstractmethod
    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        """Atomically and durably set an entry if it is `old` now. None stands for absent."""

    async def read_for(
        self, scopes: Collection[str], *, ids: Sequence[str] = (), keys: Sequence[str] = ()
    ) -> list[Record]:
        """`read`, where the keys are those of memories in these scopes. Backends leave it as it is."""
        return await self.read(ids=ids, keys=keys)

    def check_writable(self, records: Sequence[Record]) -> None:
        """Raise `Forbidden` if the caller may not change these. Backends leave it as it is."""
        return


class RecordBackend(Store):
    """The base class of a full backend. Its constructor takes its settings as keyword arguments.

    The searches here are correct for any backend, but read every record that passes the filter. Override those
    that the engine can answer from an index.
    """

    name: str
    _terms_seen: tuple[set[str], str | None] | None = None
    """For `vocabulary`: the terms in the change feed up to a cursor, and that cursor."""

    @property
    def capabilities(self) -> list[str]:
        return [RECORDS]

    @property
    def location(self) -> str:
        """The path or address, for people. It holds no secret."""
        return self.name

    @abstractmethod
    async def initialize(self) -> None:
        """Connect, and create what is missing. Several processes may do so at once."""

    async def shutdown(self) -> None:
        """Release everything. It is also called after a failed start, and may be called twice."""
        return

    async def check_durable(self) -> None:
        """Raise `ConfigError` if the store may lose what it acknowledged. Mirrors are not asked."""
        return

    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        counts = Counter(label for record in await self._newest_first(where) for label in set(record.labels.split()))
        starts = tuple(prefixes)
        return {label: count for label, count in counts.items() if label.startswith(starts)}

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        records, asked = await self._newest_first(where), set(terms)
        holders = [(record, held) for record in records if (held := asked.intersection(record.terms.split()))]
        counts = Counter(term for _, held in holders for term in held)
        # Weights are added in order, so that equal sums are equal. The sort is stable, so of equals the newest win.
        holders.sort(key=lambda holder: -sum(sorted(idf(counts[term], len(records)) for term in holder[1])))
        hits = [hit_of(record, model) for record, _ in holders[:limit]]
        return Matches(len(records), [counts[term] for term in terms], hits)

    async def vocabulary(self, prefixes: Sequence[str], where: Filter) -> Collection[str]:
        terms, cursor = self._terms_seen or (set(), None)
        while (page := await self.changes(cursor, _PAGE)).records or page.erased:
            terms.update(term for record in page.records for term in record.terms.split())
            cursor = page.cursor
        self._terms_seen, starts = (terms, cursor), tuple(prefixes)
        return [term for term in terms if term.startswith(starts)]

    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        wanted = set(slots)
        return [hit_of(record, model) for record in await self._newest_first(where) if record.slot in wanted]

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        records = await self._newest_first(where) if VECTORS in self.capabilities else []
        hits = [hit_of(each, query.model) for each in records if each.vectors and each.vectors[:2] == query[:2]]
        return sorted(hits, key=lambda hit: -closeness(query, hit))[:limit]

    async def store_memory(self, content: str, metadata: dict[str, Any]) -> str:
        """Store a global memory directly, without the service's validation."""
        created_at = times.to_text(times.now())
        fields = {"content": content, "scope": "global", "created_at": created_at, "metadata": metadata}
        record = pack(without_unset({"id": labels.digest(repr(fields)), **fields}))
        await self.write([record])
        return record.id

    async def retrieve_memory(self, query: str, limit: int = 10) -> list[dict[str, Any]]:
        """Search every scope directly, by shared terms alone. The service ranks far better."""
        asked = list(dict.fromkeys(terms_of(query).split()))
        total, counts, hits = await self.match(asked, Filter(live_at=times.now()), limit)
        weights = {term: idf(count, total) for term, count in zip(asked, counts, strict=True)}
        found: list[dict[str, Any]] = [
            {"metadata": {}, **unpack(record), "score": sum(weights.get(t, 0) for t in set(record.terms.split()))}
            for record in await self.read(ids=[hit.id for hit in hits])
        ]
        return sorted(found, key=lambda memory: -memory["score"])

    async def _newest_first(self, where: Filter) -> list[Record]:
        records: list[Record] = []
        while True:
            page = await self.scan(where, _PAGE, (records[-1].created_at, records[-1].id) if records else None)
            records += page
            if len(page) < _PAGE:
                return records
