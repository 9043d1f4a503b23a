"""Filters, keyword and vector candidates, and a large store."""

import pytest

from hanzo_recall.model.record import Filter, Record, Vectors
from hanzo_recall.plugins.protocol import VECTORS, RecordBackend
from hanzo_recall.testing.comparing import Comparison, Follower
from hanzo_recall.testing.reference import ReferenceBackend
from hanzo_recall.testing.samples import AWKWARD_IDS, AWKWARD_LABELS, AWKWARD_TERMS, NOW, Dice, record
from hanzo_recall.testing.suite import Suite


class SearchTests(Suite):
    @pytest.fixture
    def both(self, store: RecordBackend) -> Comparison:
        return Comparison(store, ReferenceBackend(), ordered_ties=self.ordered_ties)

    async def test_terms_and_labels_are_only_text(self, store: RecordBackend) -> None:
        await store.write([record(f"t{n}", term, "kind:term") for n, term in enumerate(AWKWARD_TERMS)])
        await store.write([record(f"l{n}", "tea", label) for n, label in enumerate(AWKWARD_LABELS)])
        for n, term in enumerate(AWKWARD_TERMS):
            assert [hit.id for hit in (await store.match([term], Filter(), 5)).hits] == [f"t{n}"], term
        for n, label in enumerate(AWKWARD_LABELS):
            assert [each.id for each in await store.scan(Filter().having(label), 5)] == [f"l{n}"], label
            assert await store.tally([label], Filter()) == {
                each: 1 for each in AWKWARD_LABELS if each.startswith(label)
            }
        assert (await store.match(["kind:term"], Filter(), 5)).hits == [], "a label is no term"
        assert await store.scan(Filter().having("tag:red"), 5) == [], "a term is no label"

    async def test_filters_are_exact_at_their_edges(self, both: Comparison) -> None:
        moments = [-1, 0, NOW - 1, NOW, NOW + 1]
        await both.write([record(f"r{at}", created_at=at, live_until=max(at, 0)) for at in moments])
        filters = [Filter(labels=((),)), Filter(without=("scope:a",)), Filter(since=NOW, until=0)]
        for at in moments:
            filters += Filter(since=at), Filter(until=at), Filter(since=at, until=at), Filter(live_at=max(at, 0))
        for where in filters:
            assert await both.store.scan(where, 10) == await both.reference.scan(where, 10), where
            await both.match(["tea"], where, 10)

    async def test_pages_through_equal_times_by_id(self, store: RecordBackend) -> None:
        await store.write([record(each) for each in AWKWARD_IDS])
        seen: list[Record] = []
        for _ in AWKWARD_IDS:
            seen += await store.scan(Filter(), 2, (NOW, seen[-1].id) if seen else None)
        assert [each.id for each in seen] == sorted(AWKWARD_IDS, reverse=True)

    async def test_matches_by_idf_then_by_age(self, both: Comparison) -> None:
        await both.write([record("rare", "quill"), record("repeats", "tea " * 20 + "tea"), record("two", "tea pot")])
        await both.write([record(f"r{n * 7 % 30}", "tea" if n % 2 else "pot", created_at=-n) for n in range(30)])
        await both.write([record("r0", "pot again", revision=2)])
        for limit in 0, 1, 2, 3, 10, 100:
            await both.match(["tea", "pot", "quill", "absent"], Filter(), limit)

    async def test_takes_long_questions(self, both: Comparison) -> None:
        await both.write([record(f"r{n}", f"w{n} w{n // 2} w{n * 50}", f"scope:s{n}", slot=n) for n in range(40)])
        where = Filter().having(*(f"scope:s{n}" for n in range(0, 2_000, 2)))
        await both.match([f"w{n}" for n in range(2_000)], where, 5)
        assert len(await both.store.at_slots(range(2_000), where)) == 20
        assert len(await both.store.tally(where.labels[0], where)) == 20

    async def test_finds_the_nearest_of_any_model_and_size(self, both: Comparison) -> None:
        dice, sizes = Dice(1), {"tiny": 8, "tiny-too": 8, "usual": 384, "huge": 4_096}
        for model, dims in sizes.items():
            await both.write([record(f"{model}{n}", vectors=dice.vectors(model, 1 + n % 3, dims)) for n in range(8)])
        if VECTORS not in both.store.capabilities:
            assert await both.store.nearest(dice.vectors("tiny", dims=8), Filter(), 5) == [], f"Claim {VECTORS!r}."
            return
        for model, dims in sizes.items():
            await both.nearest(dice.vectors(model, dims=dims), Filter(), 3)
            await both.nearest(dice.vectors(model, dims=dims), Filter(), 50)
            target = both.reference.records[f"{model}5"].vectors
            assert target
            last_part = Vectors(model, dims, target.data[-dims:])
            assert [hit.id for hit in await both.store.nearest(last_part, Filter(), 1)] == [f"{model}5"]
        assert await both.store.nearest(dice.vectors("unknown", dims=8), Filter(), 5) == []

    async def test_a_large_store(self, both: Comparison, other: RecordBackend) -> None:
        dice, size, follower = Dice(2), self.large_batch, Follower()
        ids = [f"r{n}" for n in range(size)]
        watcher = Comparison(other, both.reference, ordered_ties=self.ordered_ties)

        async def compare() -> None:
            for each in [both, watcher] * 3:
                await each.everything(dice)
            assert await follower.catch_up(other, 1_000) == both.reference.records

        await both.write([dice.record(each) for each in ids])
        assert len(await other.read(ids=ids)) == size
        await compare()
        rare = [record(f"rare{n}", "tea", "tag:rare", vectors=dice.vectors("model-a")) for n in range(5)]
        await watcher.write([dice.record(each, 2) for each in ids[::3]] + rare)
        await compare()
        await both.match(["tea"], Filter().having("tag:rare"), 3)
        if VECTORS in other.capabilities:
            await both.nearest(dice.vectors("model-a"), Filter().having("tag:rare"), 5)
        await both.erase(ids[size // 10 :])
        await compare()
