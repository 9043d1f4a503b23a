"""The primary and the scope owners as one store. Each memory lives in the one that its scope belongs to."""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import TypeVar

from hanzo_recall.errors import Forbidden, RecallError, Unavailable
from hanzo_recall.model import labels
from hanzo_recall.model.memory import marked_id, marker_id
from hanzo_recall.model.record import Changes, Filter, Hit, Matches, Record, Vectors
from hanzo_recall.notices import Outage, notice
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.routing.backend import Backend, Call, Proxy, T
from hanzo_recall.routing.moving import MOVED, Mover, is_moved
from hanzo_recall.routing.primary import Primary

R = TypeVar("R", Record, Hit)

_UNDER = labels.scope("/*").removesuffix("/")
_CONVERSATION = labels.kind("conversation")
_MOVE_PAGE = 1_000
_REVISIONS = 2**40


class Owner(Proxy):
    """A view of a backend that is limited to the scopes it owns. Its server may hold other people's scopes too.

    Each store counts revisions from 1, so an edit of a memory that has moved since it was read could pass the check of
    its new store. To prevent that, the revisions that an owner gives out carry its `number`.
    """

    def __init__(self, number: int, backend: Backend, scopes: Sequence[str], conversations: bool) -> None:
        self.conversations = conversations
        """Whether the conversations in its scopes go to it too. Otherwise they stay in the primary."""
        self.backend, self.scopes, self._offset = backend, list(scopes), number * _REVISIONS
        self._labels = tuple(map(labels.scope, scopes))
        self._folders = tuple(scope[:-1] for scope in scopes if scope.endswith("/*"))

    def owns(self, record_labels: Iterable[str]) -> bool:
        """Whether a record with these labels is in its scopes."""
        return not set(self._labels).isdisjoint(record_labels)

    def takes(self, record_labels: Sequence[str]) -> bool:
        """Whether a new record with these labels is written to it."""
        return self.owns(record_labels) and (self.conversations or _CONVERSATION not in record_labels)

    def belonging(self) -> Filter:
        """Passes the records that it takes."""
        return self.narrow(Filter(without=(MOVED, *[_CONVERSATION] * (not self.conversations))))

    def concerns(self, where: Filter) -> bool:
        """Whether a record in its scopes could pass."""
        return all(any(map(self._may_carry, group)) for group in where.labels)

    def narrow(self, where: Filter) -> Filter:
        return where.having(*self._labels)

    async def reading(self, call: Call[T]) -> T:
        await self.backend.fail_fast()
        return await self.backend.reading(call)

    async def writing(self, call: Call[T]) -> T:
        await self.backend.fail_fast()
        await self.backend.open_durable()
        return await self.backend.writing(call)

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        return self._own(await super().read(ids=ids, keys=keys))

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        return self._own(await super().scan(where, limit, before))

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        """An id that is taken in another's scope is an error: `read` hides it, so trying again would never end."""
        refused = await super().write(
            [each._replace(revision=each.revision % _REVISIONS) for each in records], copy=copy
        )
        for record in await super().read(ids=list(refused)) if refused else ():
            if not self.owns(record.labels.split()):
                raise Forbidden(
                    f"{self.backend.name} holds memory {record.id} in a scope that your config does not list, so it"
                    " was left as it is. Purge your own copy, or move it to another scope."
                )
        return refused

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        while True:
            page = await super().changes(cursor, limit)
            own = self._own(page.records)
            # An empty page would say that the feed has ended.
            if own or page.erased or not page.records:
                return page._replace(records=own)
            cursor = page.cursor

    def _own(self, records: Sequence[Record]) -> list[Record]:
        own = (each for each in records if self.owns(each.labels.split()))
        return [each._replace(revision=each.revision + self._offset) for each in own]

    def _may_carry(self, label: str) -> bool:
        value = labels.value_of(label)
        if label.startswith(_UNDER):
            return value.startswith(self._folders) or any(scope.startswith(value) for scope in self.scopes)
        return not label.startswith(labels.SCOPES) or self.owns(labels.of_scope(value))


class ScopedStore(Store):
    """The primary is always read, since it may hold memories from before their scope had an owner."""

    def __init__(self, primary: Primary, owners: Sequence[tuple[Backend, list[str], bool]]) -> None:
        self.primary, self.owners = primary, [Owner(number, *each) for number, each in enumerate(owners, 1)]
        self._all: list[Store] = [primary, *self.owners]
        self.mover = Mover(primary, self._all, self._home)

    async def move_to_owner(self, name: str) -> int:
        """Move what the primary holds for this owner, and return how many memories that was."""
        where, count = next(owner for owner in self.owners if owner.backend.name == name).belonging(), 0
        while records := await self.primary.scan(where, _MOVE_PAGE):
            refused = await self.write([record._replace(revision=record.revision + 1) for record in records])
            count += sum(each.id not in refused and labels.PURGED not in each.labels.split() for each in records)
        return count

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        """A record whose scope belongs to another store than the one that holds it is moved there."""
        routes: defaultdict[tuple[Store, Store], list[Record]] = defaultdict(list)
        for record in await self._with_local_markers(records):
            home = self._home(record_labels := record.labels.split())
            holder = self._all[record.revision // _REVISIONS] if record.revision > 1 else home
            # A conversation that someone has shared stays shared when it is edited.
            routes[holder, holder if isinstance(holder, Owner) and holder.owns(record_labels) else home].append(record)
        # The stores share no transaction. If one is down already, fail before another has taken its part.
        for (_, new), batch in routes.items() if len(routes) > 1 else ():
            await new.read(ids=[batch[0].id])
        refused: set[str] = set()
        for (old, new), batch in routes.items():
            refused |= await (new.write(batch, copy=copy) if old is new else self.mover.move(old, new, batch))
        return refused

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        remaining, outage = set(ids), None
        for store in self._all:
            try:
                there = [record.id for record in await store.read(ids=ids)]
            except RecallError as error:
                outage = error
                continue
            if there:
                await store.erase(there, copy=copy)
            remaining.difference_update(there)
        if remaining and outage:
            raise outage

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        return await self._read(self._all, ids, keys)

    async def read_for(
        self, scopes: Collection[str], *, ids: Sequence[str] = (), keys: Sequence[str] = ()
    ) -> list[Record]:
        homes = {self._home([*labels.of_scope(scope), kind]) for scope in scopes for kind in ("", _CONVERSATION)}
        return await self._read([store for store in self._all if store in homes], ids, keys)

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        pages = await self._ask(where, lambda store, narrowed: store.scan(narrowed, limit, before))
        return sorted(_deduplicated(pages), key=lambda record: (record.created_at, record.id), reverse=True)[:limit]

    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        counts = await self._ask(where, lambda store, narrowed: store.tally(prefixes, narrowed))
        return dict(sum(map(Counter, counts), Counter()))

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        parts = await self._ask(where, lambda store, narrowed: store.match(terms, narrowed, limit, model))
        counts = [sum(column) for column in zip(*(part.counts for part in parts), strict=True)]
        return Matches(sum(part.total for part in parts), counts, _deduplicated(part.hits for part in parts))

    async def vocabulary(self, prefixes: Sequence[str], where: Filter) -> Collection[str]:
        return set().union(*await self._ask(where, lambda store, narrowed: store.vocabulary(prefixes, narrowed)))

    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        return _deduplicated(await self._ask(where, lambda store, narrowed: store.at_slots(slots, narrowed, model)))

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        return _deduplicated(await self._ask(where, lambda store, narrowed: store.nearest(query, narrowed, limit)))

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        """One store's page at a time. An outage is raised: a feed with a hole would pass for a whole one."""
        cursors: dict[str, str] = json.loads(cursor) if cursor and cursor.startswith("{") else {}
        for key, store in zip(["", *(owner.backend.key for owner in self.owners)], self._all, strict=True):
            while True:
                page = await store.changes(cursors.get(key), limit)
                cursors[key] = page.cursor
                if not (page.records or page.erased):
                    break
                # What is erased or marked in one store may have moved to one whose feed has been read already.
                records = [record for record in page.records if not is_moved(record)]
                marked = [record.id for record in page.records if is_moved(record)]
                moved = await self._find([*page.erased, *marked], strict=True)
                if records or page.erased or moved:
                    records += moved.values()
                    return Changes(records, [each for each in page.erased if each not in moved], json.dumps(cursors))
        return Changes([], [], json.dumps(cursors))

    async def state(self, prefix: str = "") -> dict[str, str]:
        return await self.primary.state(prefix)

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        return await self.primary.swap_state(key, old, new)

    def _home(self, record_labels: Sequence[str]) -> Store:
        return next((owner for owner in self.owners if owner.takes(record_labels)), self.primary)

    async def _with_local_markers(self, records: Sequence[Record]) -> Sequence[Record]:
        """The marker of a purged conversation stays where that was, so capture finds it while an owner is down."""
        markers = (each for each in records if marked_id(each.id))
        if not (ids := [marked_id(m.id) or "" for m in markers if self._home(m.labels.split()) is not self.primary]):
            return records
        stored = await self.primary.read(ids=ids)
        local = {marker_id(each.id) for each in stored if _CONVERSATION in each.labels.split()}
        return [
            each._replace(labels=f"{each.labels} {_CONVERSATION}") if each.id in local else each for each in records
        ]

    async def _read(self, stores: Sequence[Store], ids: Sequence[str], keys: Sequence[str]) -> list[Record]:
        by_key = await self._gather(stores, lambda store: store.read(keys=keys)) if keys else []
        by_id = list((await self._find(ids)).values())
        return [record for record in _deduplicated([by_id, *by_key]) if not is_moved(record)]

    async def _find(self, ids: Sequence[str], *, strict: bool = False) -> dict[str, Record]:
        """The records by id. An owner is asked only for those that the stores before it lack."""
        found: dict[str, Record] = {}
        for store in self._all:
            if not (ids := [each for each in ids if each not in found]):
                break
            try:
                found |= {record.id: record for record in await store.read(ids=ids) if not is_moved(record)}
            except RecallError as error:
                if strict:
                    raise
                notice(self._outage(store, error))
        return found

    async def _ask(self, where: Filter, call: Callable[[Store, Filter], Awaitable[T]]) -> list[T]:
        narrowed = where.lacking(MOVED)
        stores = [self.primary, *(owner for owner in self.owners if owner.concerns(where))]
        return await self._gather(stores, lambda store: call(store, narrowed))

    async def _gather(self, stores: Sequence[Store], call: Call[T]) -> list[T]:
        """The answers of the stores that are up, with a notice for each that is not."""
        if len(stores) == 1:
            return [await call(stores[0])]
        answers, outages = [], []
        for store, answer in zip(stores, await asyncio.gather(*map(call, stores), return_exceptions=True), strict=True):
            if isinstance(answer, RecallError):
                outages.append(self._outage(store, answer))
            elif isinstance(answer, BaseException):
                raise answer
            else:
                answers.append(answer)
        if not answers:
            raise Unavailable(" ".join(outages))
        for text in outages:
            notice(text)
        return answers

    def _outage(self, store: Store, error: RecallError) -> Outage:
        if isinstance(store, Owner):
            scopes = ", ".join(store.scopes)
            return Outage(f"Missing: the scopes {scopes}, since {store.backend.name} is unreachable. {error}")
        owned = ", ".join(scope for owner in self.owners for scope in owner.scopes)
        return Outage(f"Missing: all scopes but {owned}, since the primary is unreachable. {error}")


def _deduplicated(parts: Iterable[Sequence[R]]) -> list[R]:
    """Of two copies, the one in the earlier store counts."""
    found: dict[str, R] = {}
    for part in parts:
        for each in part:
            found.setdefault(each.id, each)
    return list(found.values())
