"""`remember_many`."""

import pytest

from hanzo_recall import MemoryService
from hanzo_recall.errors import InvalidInput, NotFound, Unsupported
from hanzo_recall.model import limits
from tests.harness import contents


async def test_a_batch_is_one_write_and_keeps_its_order(service, monkeypatch):
    store, writes = await service.store(), []
    write = type(store).write

    async def counted(self, records, **options):
        writes.append(len(records))
        return await write(self, records, **options)

    monkeypatch.setattr(type(store), "write", counted)
    texts = [f"turn {n}" for n in range(limits.RESULTS)]
    saved = (await service.remember_many([{"content": text, "thread": "chat"} for text in texts]))["saved"]
    assert writes == [len(texts)]
    listed = (await service.recall(limit=limits.RESULTS))["memories"][::-1]
    assert [(each["id"], each["content"]) for each in listed] == [
        (s["id"], t) for s, t in zip(saved, texts, strict=True)
    ]


async def test_a_batch_saves_as_single_calls_do(service):
    async def items(scope):
        old = (await service.remember("The plan is Basic", scope=scope))["id"]
        return [
            {"scope": scope, **each}
            for each in [
                {"content": "The plan is Pro", "supersedes": [old], "tags": "billing, plans"},
                {"content": "said twice"},
                {"content": "said twice", "pinned": True},
                {"content": "first state", "key": "state"},
                {"content": "second state", "key": "state"},
                {"content": "the token is ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"},
            ]
        ]

    singly = [await service.remember(**each) for each in await items("singly")]
    together = (await service.remember_many(await items("together")))["saved"]
    assert [each.keys() - {"similar", "notices"} for each in singly] == [each.keys() for each in together]
    assert together[-1]["redacted"] == ["content"]
    one, other = [
        [
            (each["content"], each.get("tags"), each.get("pinned"))
            for each in (await service.recall(scope=s))["memories"]
        ]
        for s in ("singly", "together")
    ]
    assert one == other
    assert len(one) == 4


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"content": " "}, "memories.1: content: is empty"),
        ({"content": "x", "tag": "a"}, "memories.1: tag: is not a known name"),
        ({"content": "x", "scope": "*"}, "many scopes"),
        ({"content": "x", "supersedes": ["nope"]}, "id nope"),
        ({"content": "fine", "tags": [str(n) for n in range(limits.TAGS)]}, "over 100 tags"),
        ("just text", "memories.1: should be"),
    ],
    ids=range(6),
)
async def test_one_bad_memory_stores_none(service, bad, cause):
    with pytest.raises((InvalidInput, NotFound), match=cause):
        await service.remember_many([{"content": "fine", "tags": ["a"]}, bad])
    assert contents(await service.recall(scope="*")) == []


async def test_the_size_of_a_batch(service):
    assert await service.remember_many([]) == {"saved": []}
    with pytest.raises(InvalidInput, match="at most 1000"):
        await service.remember_many([{"content": "x"}] * (limits.RESULTS + 1))


async def test_a_basic_plugin_takes_a_plain_batch(tiny_plugin):
    async with MemoryService() as service:
        with pytest.raises(Unsupported):
            await service.remember_many([{"content": "note zero"}, {"content": "note", "tags": ["a"]}])
        await service.remember_many([{"content": "note one"}, {"content": "note two", "metadata": {"n": 2}}])
        assert sorted(contents(await service.recall("note"))) == ["note one", "note two"]
