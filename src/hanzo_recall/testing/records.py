"""Writing, reading, erasing and following records, and the store's state."""

import json

import pytest

from hanzo_recall.errors import Fenced
from hanzo_recall.model.record import Filter
from hanzo_recall.model.times import FOREVER
from hanzo_recall.plugins.protocol import FENCE, FORMAT_1_FENCE, RecordBackend
from hanzo_recall.testing.basic import AWKWARD_TEXT
from hanzo_recall.testing.comparing import Follower
from hanzo_recall.testing.samples import AWKWARD_IDS, AWKWARD_LABELS, AWKWARD_TERMS, Dice, record
from hanzo_recall.testing.suite import Factory, Suite, started


class RecordTests(Suite):
    async def test_empty_calls_and_an_empty_store(self, store: RecordBackend) -> None:
        assert await store.write([]) == set()
        await store.erase([])
        await store.erase(["absent"])
        assert await store.read() == await store.read(ids=["absent"], keys=["absent"]) == []
        assert await store.scan(Filter(), 10) == []
        assert await store.tally(["scope:"], Filter()) == {}
        total, counts, hits = await store.match(["tea"], Filter(), 10)
        assert (total, list(counts), hits) == (0, [0], [])
        assert await Follower().catch_up(store) == {}
        await store.write([record("a")])
        total, counts, hits = await store.match([], Filter(), 10)
        assert (total, list(counts), hits) == (1, [], [])
        assert await store.read() == []
        assert await store.at_slots([], Filter()) == []
        assert await store.tally([], Filter()) == {}

    async def test_returns_every_field_as_given(self, make_store: Factory) -> None:
        many_terms = " ".join(f"w{n}" for n in range(20_000))
        records = [
            record("text", " ".join(AWKWARD_TERMS), " ".join(AWKWARD_LABELS), body=json.dumps({"c": AWKWARD_TEXT})),
            record("spacing", "b a b", "tag:z scope:a", body='{"z": 1.0,   "a": 1e400, "图": "\\u56fe"}'),
            record("long", many_terms, body=json.dumps("图" * 100_000, ensure_ascii=False)),
            record("no terms", ""),
            record("early", created_at=-62_135_596_800_000_000, live_until=0, slot=2**63 - 1),
            record("late", created_at=253_402_300_799_999_999, live_until=FOREVER - 1, slot=2**62 - 1),
            record("vectors", vectors=Dice(0).vectors("model-a", parts=3)),
            *map(record, AWKWARD_IDS),
        ]
        async with started(make_store) as store:
            assert await store.write(records) == set()
        async with started(make_store) as store:
            assert sorted(await store.read(ids=[each.id for each in records])) == sorted(records)
            assert sorted(await store.read(keys=[each.key for each in records])) == sorted(records)
            assert await Follower().catch_up(store) == {each.id: each for each in records}
            assert [hit.id for hit in (await store.match(["w19999"], Filter(), 5)).hits] == ["long"]
            assert await store.read(ids=["a\0", "%", "*", "_"], keys=["%", "*"]) == []

    async def test_refuses_any_revision_but_the_next(self, store: RecordBackend, other: RecordBackend) -> None:
        assert await store.write([record("a"), record("b"), record("c", revision=2)]) == {"c"}
        second = [record("a", "lost"), record("b", "won", revision=2), record("d")]
        assert await other.write(second) == {"a"}
        assert await store.write([record("a", "lost", revision=3), record("b", "lost", revision=2)]) == {"a", "b"}
        assert await store.write([record("d")]) == {"d"}, "an equal record from another call is refused too"
        assert sorted(await store.read(ids=["a", "b", "c", "d"])) == [record("a"), *second[1:]]
        assert (await store.match(["lost"], Filter(), 5)).hits == []

    async def test_a_copy_takes_any_revision(self, store: RecordBackend) -> None:
        for revision in 7, 7, 3:
            assert await store.write([record("a", revision=revision)], copy=True) == set()
            assert await store.read(ids=["a"]) == [record("a", revision=revision)]
        assert await store.write([record("a", revision=4)]) == set()

    async def test_a_rewrite_leaves_nothing_old(self, store: RecordBackend, other: RecordBackend) -> None:
        old = record("a", "old", "tag:old", slot=1, key="0" * 16, vectors=Dice(0).vectors("model-a"))
        new = record("a", "new", "tag:new", slot=2, revision=2, created_at=5)
        await store.write([old])
        assert len((await other.match(["old"], Filter().having("tag:old"), 5)).hits) == 1
        await store.write([new])
        for each in store, other:
            assert await each.scan(Filter(), 5) == [new]
            assert list((await each.match(["old", "new"], Filter(), 5)).counts) == [0, 1]
            assert await each.tally(["tag:"], Filter()) == {"tag:new": 1}
            assert await each.read(keys=[old.key]) == []
            assert await each.at_slots([1], Filter()) == []
            assert await each.nearest(Dice(0).vectors("model-a"), Filter(), 5) == []

    async def test_erases_everywhere(self, store: RecordBackend, other: RecordBackend) -> None:
        vectors, follower = Dice(0).vectors("model-a"), Follower()
        gone = record("gone", "quillwort", "tag:gone", slot=9, vectors=vectors)
        await store.write([gone, record("kept")])
        assert len(await follower.catch_up(other)) == (await other.match(["quillwort"], Filter(), 5)).total == 2
        await store.erase(["gone", "absent"])
        for each in store, other:
            assert await each.read(ids=["gone"], keys=[gone.key]) == []
            assert await each.scan(Filter(), 5) == [record("kept")]
            assert await each.tally(["tag:"], Filter()) == {}
            total, counts, hits = await each.match(["quillwort"], Filter(), 5)
            assert (total, list(counts), hits) == (1, [0], [])
            assert await each.at_slots([9], Filter()) == await each.nearest(vectors, Filter(), 5) == []
        assert list(await follower.catch_up(other)) == list(await Follower().catch_up(other)) == ["kept"]
        assert await store.write([gone._replace(revision=2)]) == {"gone"}, "a late edit must not bring it back"
        assert await store.write([gone]) == set()
        assert (await follower.catch_up(other))["gone"] == gone

    async def test_a_fence_stops_all_but_copies(self, store: RecordBackend, other: RecordBackend) -> None:
        await store.write([record("a"), record("b")])
        assert await other.swap_state(FENCE, None, "elsewhere")
        with pytest.raises(Fenced):
            await store.write([record("c")])
        with pytest.raises(Fenced):
            await store.erase(["a"])
        await store.write([record("d")], copy=True)
        await store.erase(["b"], copy=True)
        assert [each.id for each in await store.scan(Filter(), 5)] == ["d", "a"]
        assert await other.swap_state(FENCE, "elsewhere", None)
        assert await store.write([record("c")]) == set()

    async def test_a_copy_may_carry_a_fencing_token(self, store: RecordBackend, other: RecordBackend) -> None:
        ids = [f"r{n}" for n in range(9)]
        held: str | None = None
        for fence in "first", '{"é": "it\'s"}', None:
            assert await other.swap_state(FENCE, held, fence)
            for each in ids if held and self.fencing_tokens else []:
                with pytest.raises(Fenced):
                    await store.write([record(each, "stale")], copy=held or True)
                with pytest.raises(Fenced):
                    await store.erase([each], copy=held or True)
            if held := fence:
                assert await store.write([record(each, revision=5) for each in [*ids, "gone"]], copy=held) == set()
                await store.erase(["gone"], copy=held)
            assert sorted(await store.scan(Filter(), 20)) == [record(each, revision=5) for each in ids]

    async def test_the_fence_of_format_1_stops_nothing(self, store: RecordBackend, other: RecordBackend) -> None:
        assert await other.swap_state(FORMAT_1_FENCE, None, "migrated")
        assert await store.write([record("a"), record("b", revision=2)]) == {"b"}
        await store.erase(["a"])
        assert await store.scan(Filter(), 5) == []

    async def test_swaps_state_entries(self, store: RecordBackend, other: RecordBackend) -> None:
        assert await store.state() == {}
        assert await store.swap_state("k", None, None)
        assert not await store.swap_state("k", "", "x")
        assert await store.swap_state("k", None, "")
        assert not await other.swap_state("k", None, "x")
        assert not await other.swap_state("k", None, None)
        assert await other.swap_state("k", "", "x")
        assert await other.swap_state("k", "x", "x")
        assert not await store.swap_state("k", "y", None)
        assert await store.state() == {"k": "x"}
        assert await store.swap_state("k", "x", None)
        entries = {key: AWKWARD_TEXT.replace("\0", "") for key in ("t_1", "tx1", "t%", "t*", "T_1", "t_'图🙂")}
        for key, value in entries.items():
            assert await store.swap_state(key, None, value)
        for prefix in "", "t", "t_", "t%", "t*", "t_'", "t_'图", "u":
            assert await other.state(prefix) == {key: value for key, value in entries.items() if key.startswith(prefix)}

    async def test_the_feed_comes_in_pages_and_resumes(self, make_store: Factory) -> None:
        records, follower = [record(f"r{n}") for n in range(300)], Follower()
        async with started(make_store) as store:
            await store.write(records)
            assert 0 < await follower.step(store, 20) < 200
            await store.write([record("r0", "edited", revision=2)])
            await store.erase(["r1"])
        async with started(make_store) as store:
            copy = await follower.catch_up(store)
            assert copy == {each.id: each for each in [record("r0", "edited", revision=2), *records[2:]]}
            assert await follower.step(store, 20) == 0
            await store.write([record("new")], copy=True)
            assert await follower.step(store, 20) == 1
