"""The one place where grants are enforced: a store that holds, for its caller, only what they may read."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Collection, Sequence
from dataclasses import dataclass
from heapq import nlargest
from math import fsum
from time import monotonic
from typing import NoReturn, TypeVar

from hanzo_recall.access import quota
from hanzo_recall.access.grants import Grants
from hanzo_recall.errors import BackendError, ConfigError, Forbidden, MissingDependency, Unavailable
from hanzo_recall.model import visibility
from hanzo_recall.model.memory import marked_id
from hanzo_recall.model.packing import pack, unpack
from hanzo_recall.model.record import Changes, Filter, Hit, Matches, Record, Vectors, idf
from hanzo_recall.model.terms import PAST
from hanzo_recall.notices import gathering, notice
from hanzo_recall.plugins.protocol import Store

log = logging.getLogger(__name__)

T = TypeVar("T")

# An embedded store answers without ever waiting, so a long call pauses after each turn to let other callers in.
_TURN_SECONDS, _PAUSE_SECONDS = 0.02, 0.002

OUTAGE = "The server's storage did not answer. Try again shortly; the server's log has the cause."
_DEGRADED = "The server's storage has a problem, so this may be incomplete or out of date. Its log has the cause."


@dataclass
class Usage:
    """What a caller has read: a measure of the work that it has caused."""

    chars: int = 0


class GuardedStore(Store):
    """A hidden record behaves like one that does not exist."""

    def __init__(self, store: Store, grants: Grants, name: str = "", usage: Usage | None = None) -> None:
        """`name` is the token's."""
        self._usage = usage or Usage()
        self._store, self._name, self._private = store, name, grants.private
        self._readable, self._writable = grants.readable, grants.writable
        self._turn_ends: float | None = None

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        if copy:
            _refuse()
        self.check_writable(records)
        # A first revision cannot replace anything: the store refuses it.
        new = [record for record in records if record.revision == 1]
        edits = {record.id: record for record in records if record.revision != 1}
        # The store also refuses an edit if the record changes after this look at its scope.
        stored = [old for old in await self._read_stored(list(edits)) if old.revision + 1 == edits[old.id].revision]
        self.check_writable(stored)
        passed = new + self._reunited(edits, stored)
        await self._call(quota.charge(self._store, self._name, self._private, passed, stored))
        refused = await self._call(self._store.write(passed)) if passed else set()
        return refused | (edits.keys() - {old.id for old in stored})

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        if copy:
            _refuse()
        if stored := await self._read_stored(ids):
            self.check_writable(stored)
            await self._call(self._store.erase([record.id for record in stored]))

    def check_writable(self, records: Sequence[Record]) -> None:
        for record in records:
            if not self._writable.cover(record.labels.split()):
                raise Forbidden(
                    f"This token may not write to the scope {unpack(record)['scope']!r}."
                    f" It may write to {', '.join(self._writable.patterns[:10])}."
                )
        self._store.check_writable(records)

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        return await self._restricted(await self._read_stored(ids, keys))

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        return await self._restricted(await self._call(self._store.scan(self._readable.narrow(where), limit, before)))

    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        return await self._call(self._store.tally(prefixes, self._readable.narrow(where)))

    async def vocabulary(self, prefixes: Sequence[str], where: Filter) -> Collection[str]:
        """It may list terms of hidden records. Never show one, and count each with `match` before using it."""
        return await self._call(self._store.vocabulary(prefixes, self._readable.narrow(where)))

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        where = self._readable.narrow(where)
        total, counts, hits = await self._call(self._store.match(terms, where, limit, model))
        past = [term for term, count in zip(terms, counts, strict=True) if count and term.startswith(PAST)]
        if not past or self._readable.everything:
            return Matches(total, counts, self._present_only(hits))
        # The index holds the words of hidden versions too, so their holders are read, and counted again.
        holders = (await self._call(self._store.match(past, where, total))).hits
        shown = {record.id: record.terms for record in await self.read(ids=[hit.id for hit in holders])}
        held = Counter(term for each in shown.values() for term in set(each.split()))
        counted = {term: held[term] if term in past else count for term, count in zip(terms, counts, strict=True)}
        hits = self._present_only((await self._call(self._store.match(terms, where, limit + len(holders), model))).hits)
        hits = [hit._replace(terms=shown.get(hit.id, hit.terms)) for hit in hits]

        def strength(hit: Hit) -> tuple[float, int]:
            return fsum(idf(counted[term], total) for term in counted.keys() & hit.terms.split()), hit.created_at

        return Matches(total, list(counted.values()), nlargest(limit, (h for h in hits if strength(h)[0]), strength))

    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        return self._present_only(await self._call(self._store.at_slots(slots, self._readable.narrow(where), model)))

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        return self._present_only(await self._call(self._store.nearest(query, self._readable.narrow(where), limit)))

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        """No erased id is listed, since nothing says whose it was. The cursor counts every scope: never show it."""
        found: dict[str, Record] = {}
        while True:
            records, erased, cursor = await self._call(self._store.changes(cursor, limit))
            found |= {record.id: record for record in records if self._readable.cover(record.labels.split())}
            # Readers take a short page as a sign of the end, so hidden records must not make one.
            size = len(records) + len(erased)
            if not size or len(found) >= limit or (found and size < limit // 2):
                return Changes(await self._restricted(list(found.values())), [], cursor)

    async def state(self, prefix: str = "") -> dict[str, str]:
        return {}

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        _refuse()

    async def _read_stored(self, ids: Sequence[str], keys: Sequence[str] = ()) -> list[Record]:
        """The readable ones of these records, as they are stored."""
        records = await self._call(self._store.read(ids=ids, keys=keys)) if ids or keys else []
        # A marker holds no text, and must keep its id out of use whichever scope the memory ended in.
        readable = [each for each in records if marked_id(each.id) or self._readable.cover(each.labels.split())]
        if len(readable) < len(records):
            # A missing id is sought in every backend, and so meets their outages. A hidden one must too.
            await self._call(self._store.read(ids=[""]))
        return readable

    async def _restricted(self, records: list[Record]) -> list[Record]:
        self._usage.chars += sum(len(record.body) for record in records)
        if self._readable.everything:
            return records
        revealing = {record.id: unpack(record) for record in records if visibility.may_reveal(record)}
        named = set[str]().union(*map(visibility.references, revealing.values()))
        visible = {record.id for record in await self._read_stored(list(named))}

        def shown(record: Record) -> Record:
            memory = visibility.restricted(revealing[record.id], self._readable, visible)
            return record if memory == revealing[record.id] else pack(memory, record.revision, record.vectors)

        return [shown(record) if record.id in revealing else record for record in records]

    def _present_only(self, hits: list[Hit]) -> list[Hit]:
        """A hit's terms end with those of its earlier versions, some of which may be hidden."""
        self._usage.chars += sum([len(hit.terms) for hit in hits])
        return [hit._replace(terms=hit.terms.partition(PAST)[0].rstrip()) if PAST in hit.terms else hit for hit in hits]

    def _reunited(self, edits: dict[str, Record], stored: list[Record]) -> list[Record]:
        """The edits of the `stored` records, each with the parts that `_restricted` took out."""
        return [
            pack(visibility.reunite(unpack(edit), unpack(old)), edit.revision, edit.vectors)
            if visibility.may_reveal(old) and not self._readable.everything
            else edit
            for old, edit in zip(stored, [edits[old.id] for old in stored], strict=True)
        ]

    async def _call(self, call: Awaitable[T]) -> T:
        """Await a call to the store, hiding its errors and notices, which name addresses, paths and others' scopes."""
        try:
            with gathering() as notices:
                answer = await call
        except (BackendError, ConfigError, MissingDependency) as error:
            log.warning("%s", error)
            raise Unavailable(OUTAGE) from error
        if notices:
            log.warning("%s", " ".join(notices))
            notice(_DEGRADED)
        await self._take_turns()
        return answer

    async def _take_turns(self) -> None:
        if self._turn_ends is None:
            self._turn_ends = monotonic() + _TURN_SECONDS
            # This runs as soon as the caller waits for anything, which ends its turn.
            asyncio.get_running_loop().call_soon(setattr, self, "_turn_ends", None)
        elif monotonic() > self._turn_ends:
            await asyncio.sleep(_PAUSE_SECONDS)


def _refuse() -> NoReturn:
    raise Forbidden("A token cannot do this. Run it with the command line, on the server.")
