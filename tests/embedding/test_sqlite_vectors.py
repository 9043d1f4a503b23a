"""Vector search on SQLite, both exact and by signs."""

import random
import sys

import pytest

from hanzo_recall.backends.sqlite import codes
from hanzo_recall.backends.sqlite_plugin import SQLiteBackendPlugin
from hanzo_recall.model import labels
from hanzo_recall.model.packing import pack
from hanzo_recall.model.record import Filter, Vectors

np = pytest.importorskip("numpy", reason="install the `memory` extra")
vectors = pytest.importorskip("hanzo_recall.backends.sqlite.vectors", reason="install the `memory` extra")

DIMS = 100


@pytest.fixture(params=["exact", "outgrown", "signs"])
async def stores(request, tmp_path, monkeypatch):
    """Two connections to one file, as two processes have."""
    monkeypatch.setattr(vectors, "EXACT_BYTES", {"exact": 2**40, "outgrown": 100 * DIMS, "signs": 0}[request.param])
    both = [SQLiteBackendPlugin(str(tmp_path / "store.db")) for _ in range(2)]
    for each in both:
        await each.initialize()
    yield both
    for each in both:
        await each.shutdown()


def unit(rows, model="a"):
    rows = np.atleast_2d(rows)
    return Vectors(
        model, DIMS, np.rint(127 * rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype("i1").tobytes()
    )


def record(number, held, tag="common"):
    memory = {"id": f"m{number}", "content": "x", "scope": "global", "created_at": "2024-01-01T00:00:00.000000Z"}
    return pack(memory | {"tags": [tag]}, vectors=held)


def cosine(query, data):
    rows, asked = np.frombuffer(data, "i1").reshape(-1, DIMS) * 1.0, np.frombuffer(query.data, "i1") * 1.0
    return (rows @ asked / np.linalg.norm(rows, axis=1) / np.linalg.norm(asked)).max()


async def test_it_agrees_with_a_full_scan_through_any_changes(stores):
    dice, rng, stored = random.Random(0), np.random.default_rng(0), {}
    for _ in range(60):
        numbers = dice.sample(range(1_200), dice.choice([1, 3, 40, 300]))
        if dice.random() < 0.2:
            await dice.choice(stores).erase([f"m{number}" for number in numbers])
            stored = {number: each for number, each in stored.items() if number not in numbers}
        else:
            for number in numbers:
                held = unit(rng.normal(size=(dice.choice([1, 1, 4]), DIMS)), dice.choice("aaab"))
                stored[number] = record(number, dice.choice([held, held, None]), dice.choice(["rare", *"cccccccc"]))
            await dice.choice(stores).write([stored[number] for number in numbers], copy=True)
        query = unit(rng.normal(size=DIMS), dice.choice("aaaaaaab"))
        where = dice.choice([Filter(), Filter().having(labels.tag("rare"))])
        rivals = [
            e.vectors for e in stored.values() if where.passes(e) and e.vectors and e.vectors.model == query.model
        ]
        best = sorted(cosine(query, each.data) for each in rivals)[-3:]
        hits = await dice.choice(stores).nearest(query, where, 3)
        assert sorted(cosine(query, hit.vectors) for hit in hits) == pytest.approx(best, abs=1e-3)


async def test_a_shortlist_keeps_the_near_ones_and_a_filter_comes_first(stores):
    rng = np.random.default_rng(1)
    topic = rng.normal(size=DIMS)
    far = [record(number, unit(rng.normal(size=DIMS))) for number in range(5, 4_000)]
    near = [record(number, unit(topic + rng.normal(size=DIMS))) for number in range(3)]
    long = record(3, unit(topic + rng.normal(size=(1_500, DIMS)) / 9))
    await stores[0].write([*near, long, record(4, unit(-topic), "rare"), *far])
    assert {hit.id for hit in await stores[1].nearest(unit(topic), Filter(), 4)} == {"m0", "m1", "m2", "m3"}
    assert [hit.id for hit in await stores[1].nearest(unit(topic), Filter().having(labels.tag("rare")), 4)] == ["m4"]


async def test_a_model_whose_vectors_crowd_together_loses_nothing(stores):
    rng = np.random.default_rng(3)
    common = 3 * rng.normal(size=DIMS)
    held = [unit(common + rng.normal(size=DIMS)) for _ in range(1_000)]
    await stores[0].write([record(number, each) for number, each in enumerate(held)])
    for query in (unit(common + rng.normal(size=DIMS)) for _ in range(3)):
        found = sorted(cosine(query, hit.vectors) for hit in await stores[1].nearest(query, Filter(), 10))
        assert found == pytest.approx(sorted(cosine(query, each.data) for each in held)[-10:], abs=1e-4)


async def test_erasing_leaves_no_vector_of_any_version_in_the_files(stores, tmp_path):
    rng = np.random.default_rng(2)
    old, new = unit(rng.normal(size=DIMS)), unit(rng.normal(size=DIMS), "b")
    await stores[0].write([record(0, old), *(record(n, unit(rng.normal(size=DIMS))) for n in range(1, 300))])
    await stores[0].write([record(0, new)], copy=True)

    def traces():
        held = b"".join(file.read_bytes() for file in tmp_path.glob("store.db*"))
        return [trace in held for each in (old, new) for trace in (each.data, *codes.signs(each.data, DIMS))]

    assert traces()[1:3] == [True, True]
    await stores[1].erase(["m0"])
    assert not any(traces())
    assert "m0" not in {hit.id for hit in await stores[0].nearest(old, Filter(), 5)}


def test_comparing_leaves_reference_counts_alone():
    query, rows = Vectors("m", DIMS, bytes(DIMS)), np.ones((3, DIMS), np.int8)
    before = sys.getrefcount(None)
    for _ in range(1_000):
        vectors.compare(query, rows, "cosine")
    assert sys.getrefcount(None) > before - 500
