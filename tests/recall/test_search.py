import random

import pytest

from hanzo_recall.model import times
from hanzo_recall.recall.search import search
from hanzo_recall.recall.selection import select

WORDS = "tea port cache deploy red blue slow Ann Bo test queue lock".split()  # noqa: SIM905


def random_memories(count):
    rng = random.Random(count)
    for n in range(count):
        yield {
            "content": " ".join(rng.choices(WORDS, k=rng.randrange(1, 7))) + f" n{n}" + rng.choice(".?"),
            "created_at": times.to_text(1_700_000_000 * times.SECOND + rng.randrange(90 * times.DAY)),
            "metadata": {"n": n},
            **({"thread": f"t{n % 40}"} if n % 3 else {}),
            **({"pinned": True} if n % 50 == 0 else {}),
        }


@pytest.mark.parametrize("where", [None, {"n": {"lt": 400}}])
async def test_a_longer_list_starts_with_the_shorter_and_misses_no_match(notes, where):
    memories = list(random_memories(1500))
    await notes.add(*memories)
    store, selection = await notes.service.store(), select(None, where=where)
    for query in "tea", "Ann slow tea queue", "tea in December 2023":
        everything = await search(store, notes.service.meaning, [query], selection, 11_000)
        for count in 1, 11, 33, 250:
            assert await search(store, notes.service.meaning, [query], selection, count) == everything[:count]
        scores, contents = [each.score for each in everything], [each.memory["content"] for each in everything]
        assert scores == sorted(scores, reverse=True)
        assert [sum(each.signals.values()) for each in everything] == pytest.approx(scores)
        assert len(set(contents)) == len(contents)
        assert {each["content"] for each in memories[: 400 if where else None] if "tea" in each["content"]} <= {
            *contents
        }


async def test_a_filter_applies_before_the_limit(notes):
    await notes.add({"content": "tea or coffee", "tags": ["rare"], "metadata": {"size": 9}})
    await notes.add(*(f"tea {n}" for n in range(600)), metadata={"size": 2})
    assert await notes.find("tea", tags=["rare"], limit=3) == ["tea or coffee"]
    assert await notes.find("tea", where={"size": {"gt": 5}}, limit=3) == ["tea or coffee"]


async def test_as_of_ranks_the_text_of_that_time(either, clock):
    [plan] = await either.add("We bake sourdough")
    then = times.to_text(times.now())
    clock(60)
    await either.service.update(plan, content="The tyres are worn")
    assert await either.find("sourdough", as_of=then) == ["We bake sourdough"]
    assert await either.find("tyres", as_of=then) == []
    assert await either.find("sourdough") == []


async def test_the_length_of_earlier_versions_does_not_count(notes):
    [edited] = await notes.add(" ".join(f"word{n}" for n in range(500)))
    await notes.service.update(edited, content="tea")
    await notes.add("tea", scope="other")
    one, other = (await notes.service.recall("tea", scope="*"))["memories"]
    assert one["score"] == other["score"]


async def test_candidates_from_a_lagging_mirror_are_checked_against_the_store(notes, monkeypatch):
    ids = await notes.add(*(f"tea {n}" for n in range(5)))
    store = await notes.service.store()
    stale = await store.match(["tea"], select(None).where, 10)
    await notes.service.forget([ids[4]])
    await notes.service.forget([ids[3]], purge=True)
    await notes.service.update(ids[2], scope="elsewhere")

    async def match(terms, *_):
        return stale._replace(counts=[5 * (term == "tea") for term in terms])

    monkeypatch.setattr(store, "match", match)
    assert await notes.find("tea", limit=2) == ["tea 1", "tea 0"]
    assert [each["content"] for each in (await notes.service.remember("tea 9"))["similar"]] == ["tea 1", "tea 0"]


async def test_remember_lists_the_memory_that_it_may_correct(notes):
    await notes.add("staging uses port 8081", "Staging was slow all through the spring", "The port wine is good")
    await notes.add(*(f"Job {n} uses a lock on its own queue" for n in range(200)))
    await notes.add("staging uses port 8080", scope="elsewhere")
    reply = await notes.service.remember("staging uses port 8082")
    assert [each["content"] for each in reply["similar"]] == ["staging uses port 8081"]
    assert (await notes.service.remember("The kettle is in the staging room"))["similar"] == []
