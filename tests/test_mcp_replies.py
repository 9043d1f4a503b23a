"""Python gets whole memories, and a model gets what it can afford to read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import to_json

from hanzo_recall import MemoryService
from hanzo_recall.mcp_server import replies
from tests.harness import agent, cli_json, contents

LONG = "hay " * 2_500 + "needle " + "straw " * 1_700


async def test_a_long_memory_is_whole_in_python_and_cut_around_the_match_for_a_model(service):
    await service.remember(LONG)
    found = await service.recall("needle")
    assert found.keys() == {"memories"}
    [memory] = found["memories"]
    assert memory["content"] == LONG
    assert LONG[memory["match_at"] :].startswith("needle")
    assert contents(cli_json("recall", "needle", "--whole")) == [LONG]
    assert cli_json("update", memory["id"], "--pinned")["cut"]
    assert cli_json("update", memory["id"], "--no-pinned", "--whole")["content"] == LONG
    assert cli_json("get", memory["id"], "--limit", 1)["cursor"]
    async with agent() as client:
        for reply in await client.call("recall", query="needle"), cli_json("recall", "needle"):
            [short] = reply["memories"]
            assert (short["cut"], "match_at" in short) == (True, False)
            assert "needle" in short["content"][:200]
            assert len(to_json(reply)) < 10_000
        [similar] = (await client.call("remember", content=LONG + "and more", scope="global"))["similar"]
        assert len(to_json(similar)) <= 400
    assert LONG in [each["content"] for each in (await service.remember(LONG + "and again"))["similar"]]


@pytest.mark.parametrize("limit", [10, 40])
@pytest.mark.parametrize("query", [None, "needle"])
async def test_pages_are_small_and_miss_nothing(service, query, limit):
    ids = {(await service.remember(f"{'hay ' * 40 * n} needle {n} {'草' * 500}"))["id"] for n in range(45)}
    seen, cursor = [], None
    while not seen or cursor:
        page = await replies.recall(service, query=query, cursor=cursor, limit=limit)
        assert len(to_json(page)) < 10_000 + 400 * (limit - 10)
        assert len(page["memories"]) < 40
        assert "get" in page["more"] or not any("cut" in memory for memory in page["memories"])
        assert query is None or all("needle" in text for text in contents(page))
        seen += [memory["id"] for memory in page["memories"]]
        cursor = page.get("cursor")
    assert sorted(seen) == sorted(ids)
    assert all(found["content"].endswith("草") for found in await service.retrieve_memory("needle"))


async def test_a_basic_plugins_results_that_do_not_fit_are_on_the_next_page(tiny_plugin):
    async with MemoryService() as service:
        ids = [(await service.remember(f"needle {n} " + "hay " * 500))["id"] for n in range(40)]
        first = await replies.recall(service, query="needle", limit=40)
        rest = await replies.recall(service, query="needle", limit=40, cursor=first["cursor"])
    assert sorted(each["id"] for each in first["memories"] + rest["memories"]) == sorted(ids)


@given(
    st.lists(st.tuples(st.text(min_size=1, max_size=9), st.integers(1, 5000), st.booleans()), min_size=1, max_size=10)
)
def test_any_results_fit_the_reply(shapes):
    memories = [
        {"id": str(n), "content": text * count, "metadata": {"k": text * count * bulky}}
        for n, (text, count, bulky) in enumerate(shapes)
    ]
    results = [memory | {"match_at": count} for memory, (_, count, _) in zip(memories, shapes, strict=True)]
    items = replies.fit(results, replies.budget(10))
    assert len(items) == len(results)
    assert len(to_json(items)) <= replies.budget(10) + 1
    for item, memory in zip(items, memories, strict=True):
        assert item["content"].strip("…") in memory["content"]
        assert "cut" in item or item == memory


@pytest.mark.parametrize("field", ["metadata", "content"])
async def test_a_long_history_leaves_get_and_update_small(field):
    text = "word " * 800
    async with agent() as client:
        saved = (await client.call("remember", content=text))["id"]
        for step in range(25):
            change = {"metadata": {"step": step}} if field == "metadata" else {"content": f"{step} {text}"}
            updated = await client.call("update", id=saved, **change)
        for reply in updated, await client.call("get", id=saved):
            assert len(to_json(reply)) < 10_000
            assert reply["content"].endswith(text)
            assert reply["history"]
        assert len(to_json(await client.call("update", id=saved, content=LONG))) < 10_000
        assert (await client.call("get", id=saved))["content"] == LONG


async def test_every_earlier_version_can_be_reached_and_read_uncut(service):
    texts = [f"{step} " + "word " * 3_000 for step in range(12)]
    saved = (await service.remember(texts[0]))["id"]
    for text in texts[1:]:
        await service.update(saved, content=text)
    for limit in None, 1:
        pages = [await replies.get(service, id=saved, limit=limit)]
        while "cursor" in pages[-1]:
            pages.append(await replies.get(service, id=saved, limit=limit, cursor=pages[-1]["cursor"]))
        versions = [version["content"] for page in pages[::-1] for version in page["history"]]
        assert [text.split()[0] for text in versions] == [str(step) for step in range(11)]
        assert (versions == texts[:-1]) == (limit == 1)
    assert await replies.get(service, id=saved, whole=True) == await service.get(saved)


async def test_a_history_that_fits_is_not_paged(service):
    saved = (await service.remember("short"))["id"]
    for step in range(20):
        await service.update(saved, content=f"short {step}")
    assert await replies.get(service, id=saved) == await service.get(saved)
