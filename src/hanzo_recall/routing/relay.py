"""A store that passes each call on, so that a subclass says only how."""

from abc import abstractmethod
from collections.abc import Awaitable, Sequence
from typing import Any, cast

from hanzo_recall.model.record import Changes, Filter, Hit, Matches, Record, Vectors
from hanzo_recall.plugins.protocol import Store


class Relay(Store):
    @abstractmethod
    def reading(self, method: str, *values: Any, **named: Any) -> Awaitable[Any]: ...

    def writing(self, method: str, *values: Any, **named: Any) -> Awaitable[Any]:
        return self.reading(method, *values, **named)

    async def write(self, records: Sequence[Record], *, copy: bool | str = False) -> set[str]:
        return cast("set[str]", await self.writing("write", records, copy=copy))

    async def erase(self, ids: Sequence[str], *, copy: bool | str = False) -> None:
        await self.writing("erase", ids, copy=copy)

    async def read(self, *, ids: Sequence[str] = (), keys: Sequence[str] = ()) -> list[Record]:
        return cast("list[Record]", await self.reading("read", ids=ids, keys=keys))

    async def scan(self, where: Filter, limit: int, before: tuple[int, str] | None = None) -> list[Record]:
        return cast("list[Record]", await self.reading("scan", where, limit, before))

    async def tally(self, prefixes: Sequence[str], where: Filter) -> dict[str, int]:
        return cast("dict[str, int]", await self.reading("tally", prefixes, where))

    async def match(self, terms: Sequence[str], where: Filter, limit: int, model: str | None = None) -> Matches:
        return cast(Matches, await self.reading("match", terms, where, limit, model))

    async def at_slots(self, slots: Sequence[int], where: Filter, model: str | None = None) -> list[Hit]:
        return cast("list[Hit]", await self.reading("at_slots", slots, where, model))

    async def nearest(self, query: Vectors, where: Filter, limit: int) -> list[Hit]:
        return cast("list[Hit]", await self.reading("nearest", query, where, limit))

    async def changes(self, cursor: str | None, limit: int) -> Changes:
        return cast(Changes, await self.reading("changes", cursor, limit))

    async def state(self, prefix: str = "") -> dict[str, str]:
        return cast("dict[str, str]", await self.reading("state", prefix))

    async def swap_state(self, key: str, old: str | None, new: str | None) -> bool:
        return cast(bool, await self.writing("swap_state", key, old, new))
