"""Faults that users of other memory servers have reported, tried through the service."""

import asyncio
from collections.abc import Callable
from typing import Any

import pytest

from hanzo_recall.errors import NotFound
from hanzo_recall.model import times
from hanzo_recall.service import MemoryService
from hanzo_recall.testing.suite import Factory, Suite, service_on
from hanzo_recall.writing.adding import Draft, add

Clock = Callable[[int], None]


async def _found(memory: MemoryService, query: str | None = None, **filters: Any) -> list[str]:
    return [each["content"] for each in (await memory.recall(query, **filters))["memories"]]


async def _load(memory: MemoryService, texts: list[str], scope: str = "global") -> None:
    drafts: list[Any] = [{"content": text, "scope": scope} for text in texts]
    await add(await memory.store(), [Draft(each) for each in drafts])


class ServiceTests(Suite):
    @pytest.fixture
    def move_clock(self, monkeypatch: pytest.MonkeyPatch) -> Clock:
        real = times.now
        return lambda seconds: monkeypatch.setattr(times, "now", lambda: real() + seconds * times.SECOND)

    async def test_parallel_saves_outlive_a_restart(self, make_store: Factory) -> None:
        texts = [f"note {n}" for n in range(20)]
        async with service_on(make_store) as memory:
            await asyncio.gather(*(memory.remember(text) for text in texts + texts[:5]))
        async with service_on(make_store) as memory:
            assert sorted(await _found(memory, limit=50)) == sorted(texts)

    async def test_filters_come_before_the_limit(self, memory: MemoryService) -> None:
        await memory.remember("coffee is better than tea on most mornings", tags=["rare"])
        await _load(memory, [f"tea {n}" for n in range(250)])
        assert await _found(memory, "tea", tags=["rare"], limit=3) == ["coffee is better than tea on most mornings"]

    async def test_compares_numbers_as_numbers(self, memory: MemoryService) -> None:
        for size in 2, 9, 10:
            await memory.remember(f"box {size}", metadata={"size": size})
        assert sorted(await _found(memory, "box", where={"size": {"gt": 5}})) == ["box 10", "box 9"]

    async def test_scopes_stay_apart(self, memory: MemoryService) -> None:
        scopes = ["team-a", "team_a", "team_ab", "team%", "web-app-2", "o'brien {x}", "图" * 500]
        for scope in scopes:
            await memory.remember(f"note in {scope}", scope=scope)
        for scope in scopes:
            assert await _found(memory, "note", scope=[scope]) == [f"note in {scope}"]

    async def test_days_are_utc(self, memory: MemoryService) -> None:
        await memory.remember("early start", created_at="2026-03-05T01:30:00Z")
        await memory.remember("moon landing", created_at="1969-07-20T20:17:00Z")
        assert await _found(memory, since="2026-03-05", until="2026-03-05") == ["early start"]
        assert await _found(memory, until="2026-03-04") == ["moon landing"]

    async def test_expiry_needs_no_sweep(self, memory: MemoryService, move_clock: Clock) -> None:
        saved = await memory.remember("door code", expires_at=times.to_text(times.now() + 600 * times.SECOND))
        assert await _found(memory, "door") == ["door code"]
        move_clock(601)
        assert await _found(memory, "door") == await _found(memory) == []
        with pytest.raises(NotFound):
            await memory.get(saved["id"])

    async def test_clearing_takes_one_whole_scope(self, memory: MemoryService) -> None:
        await _load(memory, [f"red {n}" for n in range(250)], "red")
        await _load(memory, ["blue 1", "blue 2"], "blue")
        assert (await memory.clear("red"))["count"] == 250
        assert sorted(await _found(memory, scope="*")) == ["blue 1", "blue 2"]
        assert (await memory.status())["memories"] == 2

    async def test_a_purge_leaves_no_link_or_term(self, memory: MemoryService) -> None:
        gone, kept = [(await memory.remember(text))["id"] for text in ("quillwort grows here", "the pond")]
        await memory.update(kept, links=[gone])
        await memory.forget([gone], purge=True)
        assert not (await memory.get(kept)).get("links")
        assert await _found(memory, "quillwort") == []

    async def test_an_update_keeps_the_creation_time(self, memory: MemoryService, move_clock: Clock) -> None:
        before = await memory.get((await memory.remember("the office opens at 8"))["id"])
        move_clock(3_600)
        after = await memory.update(before["id"], content="the office opens at 9")
        assert after["created_at"] == before["created_at"] < after["updated_at"]
        assert [version["content"] for version in after["history"]] == ["the office opens at 8"]
        assert await _found(memory, "office") == ["the office opens at 9"]

    async def test_a_superseded_fact_stays_hidden(self, memory: MemoryService) -> None:
        old = await memory.remember("plan is Basic")
        await memory.remember("plan is Pro", supersedes=[old["id"]])
        assert await _found(memory, "plan") == ["plan is Pro"]

    async def test_finds_chinese_words(self, memory: MemoryService) -> None:
        await memory.remember("明天下午在图书馆开会")
        assert await _found(memory, "图书馆") == await _found(memory, "开会") == ["明天下午在图书馆开会"]
