"""Comparisons in `where`, and filters together with `as_of`: the store does the narrowing, and loses nothing."""

import operator
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hanzo_recall.access import tokens
from hanzo_recall.model import bands, times
from hanzo_recall.recall.selection import narrowed, select

NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0, -0.0, 10**400])
NEAR_FLOATS = st.builds(operator.add, st.sampled_from([2**54, -(2**54)]), st.integers(-3, 3))
TEXTS = st.text() | st.text("a\0é", max_size=20)
HOLDS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


@given(st.one_of(st.tuples(each, each) for each in (NUMBERS, NEAR_FLOATS, TEXTS)))
def test_bands_sort_as_their_values_do(pair):
    low, high = sorted(pair)
    one, other = ([band for _, band in bands.path("key", value)] for value in (low, high))
    assert one <= other
    assert low != high or one == other
    assert low == high or one != other or one[-1].endswith(bands.PARTIAL)


async def found(service, query=None, **filters):
    return {memory["content"] for memory in (await service.recall(query, limit=1000, **filters))["memories"]}


async def passed_by_store(service, **filters):
    store = await service.store()
    return len(await store.scan((await narrowed(store, select(None, **filters))).where, 1000))


@pytest.mark.parametrize(
    "value_of",
    [
        lambda n: 1_700_000_000 + 60 * n,
        lambda n: 1_700_000_000_000 + 999 * n,
        lambda n: (n - 150) / 7,
        lambda n: n // 100,
        lambda n: f"2027-03-05T{n // 60:02}:{n % 60:02}:00.000000+00:00",
        lambda n: f"TICKET-{n:05}",
    ],
)
async def test_the_store_passes_few_memories_that_a_comparison_refuses(service, value_of):
    values = list(map(value_of, range(300)))
    await service.remember_many([{"content": str(n), "metadata": {"v": each}} for n, each in enumerate(values)])
    for name, holds in HOLDS.items():
        for bound in values[3], values[150], values[-3]:
            wanted, where = {str(n) for n, each in enumerate(values) if holds(each, bound)}, {"v": {name: bound}}
            assert await found(service, where=where) == wanted
            assert await passed_by_store(service, where=where) <= len(wanted) + 32


async def test_long_texts_long_lists_and_mixed_types_still_compare(service):
    rng = random.Random(1)

    def item():
        return rng.choice([rng.randrange(40, 44), 41 + rng.random(), "ab" + "c" * rng.randrange(50), True, None])

    values = [[item() for _ in range(rng.choice([1, 1, 2, 12]))] for _ in range(300)]
    await service.remember_many([{"content": str(n), "metadata": {"v": each}} for n, each in enumerate(values)])
    for name, holds in HOLDS.items():
        for bound in 41, 41.5, "ab", "abcccc", "ab" + "c" * 40:
            kinds = (str,) if isinstance(bound, str) else (int, float)
            wanted = {
                str(n) for n, each in enumerate(values) if any(type(v) in kinds and holds(v, bound) for v in each)
            }
            assert await found(service, where={"v": {name: bound}}) == wanted


@pytest.mark.parametrize("query", [None, "deploy"])
@pytest.mark.parametrize(
    ("old", "new", "old_filter", "new_filter"),
    [
        ({"tags": ["Bug-Fix"]}, {"tags": ["done"]}, {"tags": ["bugfix"]}, {"tags": ["done"]}),
        ({"metadata": {"n": 1}}, {"metadata": {"n": True}}, {"where": {"n": 1}}, {"where": {"n": True}}),
        ({"metadata": {"n": 1}}, {"metadata": {"n": 9}}, {"where": {"n": {"lt": 5}}}, {"where": {"n": {"gt": 5}}}),
        ({"metadata": {"a": 1}}, {"metadata": {"b": 1}}, {"where": {"a": {"gt": 0}}}, {"where": {"b": 1}}),
        ({"kind": "document"}, {"kind": "note"}, {"kind": "document"}, {"kind": "note"}),
        ({"scope": "team/a"}, {"scope": "other"}, {"scope": "team/a"}, {"scope": "other"}),
        ({"scope": "team/a"}, {"scope": "other"}, {"scope": "team/*"}, {"scope": "other"}),
    ],
)
async def test_as_of_filters_by_what_a_memory_had_then(service, clock, query, old, new, old_filter, new_filter):
    saved = await service.remember("deploy", **old)
    before = times.to_text(times.now())
    clock(10)
    await service.update(saved["id"], **new)
    after = times.to_text(times.now())
    answers = [
        await found(service, query, as_of=moment, **filters)
        for moment in (before, after)
        for filters in (old_filter, new_filter)
    ]
    assert answers == [{"deploy"}, set(), set(), {"deploy"}]


async def test_the_store_narrows_by_tag_with_as_of(service):
    await service.remember_many([{"content": str(n), "tags": [f"t{n}"]} for n in range(20)])
    assert await passed_by_store(service, tags=["t7"], as_of=times.to_text(times.now())) == 1


async def test_as_of_shows_a_token_nothing_of_a_hidden_scope(service, clock):
    token, _ = await tokens.create(await service.store(), "reader", read=["team"])
    came = await service.remember("deploy came", scope="hidden", tags=["secret"])
    left = await service.remember("deploy left", scope="team")
    await service.remember_many(
        [{"content": text, "scope": "team", "tags": ["secret", "decoy"]} for text in ("deploy stays", "other stays")]
    )
    before = times.to_text(times.now())
    clock(10)
    await service.update(came["id"], scope="team", tags=[])
    await service.update(left["id"], scope="hidden")
    reader = token.view(service)
    for scope in "team", "*":
        assert await found(reader, "deploy", scope=scope, as_of=before) == {"deploy stays"}
    assert await found(reader, scope="hidden", as_of=before) == set()
    # No count tells the tag that it had while it was hidden from one that it never had.
    store = await reader.store()
    secret, decoy = [
        await store.match(["deploy"], select(["team"], tags=[tag], as_of=before).where, 0)
        for tag in ("secret", "decoy")
    ]
    assert secret == decoy
