"""A sync that is limited to scopes."""

import json

import pytest

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import limits
from hanzo_recall.model.history import earlier_versions
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.scopes import Scopes
from hanzo_recall.model.visibility import restricted
from tests.folder_sync.machines import settle, text_in


@pytest.fixture
async def team(machine):
    a, b = machine("a"), machine("b")
    await settle(a, b, scope="team/*")
    return a, b


async def test_nothing_of_other_scopes_is_written(team):
    a, b = team
    hidden = await a.save("secret plan", scope="mine")
    moved = await a.save("secret draft", scope="mine", tags=["secret-tag"])
    await a.call("update", moved, content="clean", tags=[], links=[hidden], scope="team/x")
    replaced = await a.save("replaced", scope="team/x")
    successor = await a.save("secret successor", scope="mine", supersedes=[replaced])
    await a.call("forget", [purged := await a.save("secret mistake", scope="mine")], purge=True)
    await settle(a, b)
    for word in "secret", "mine", hidden, successor, purged:
        assert word not in text_in(a.folder)
    assert await b.live() == ["clean"]
    await b.call("update", moved, content="cleaner")
    await settle(a, b)
    now = await a.call("get", moved)
    assert (now["content"], now["links"][0]["id"]) == ("cleaner", hidden)
    assert now["history"][0]["content"] == "secret draft"


async def test_a_key_with_a_trimmed_history_keeps_its_hidden_versions(team):
    a, _ = team
    for number in range(limits.KEYED_VERSIONS + 5):
        memory_id = await a.save(f"secret {number}", scope="mine", key="k")
    await a.call("update", memory_id, content="clean", scope="team/x")
    [record] = await (await a.service.store()).read(ids=[memory_id])
    assert earlier_versions(restricted(unpack(record), Scopes(["team/*"]), ())) == []
    await a.sync()
    assert "clean" in text_in(a.folder)
    assert "secret" not in text_in(a.folder)


async def test_a_memory_that_moves_out_and_back(team):
    a, b = team
    memory_id = await a.save("shared", scope="team/x", tags=["old"])
    await settle(a, b)
    await a.call("update", memory_id, scope="mine", content="secret", tags=[])
    await settle(a, b)
    assert "shared" not in text_in(await a.own_folder())
    await b.call("update", memory_id, content="by b", pinned=True)
    await settle(a, b)
    assert (await a.live(), await b.live()) == (["secret"], ["by b"])
    await a.call("update", memory_id, scope="team/x", content="back")
    await settle(a, b)
    for each in a, b:
        memory = await each.call("get", memory_id)
        assert (memory["content"], memory.get("tags"), memory["pinned"]) == ("back", None, True)
    assert "secret" not in text_in(a.folder)


async def test_a_teammates_line_never_touches_a_memory_outside(team):
    a, _ = team
    private = await a.save("private", scope="mine")
    [before] = await a.export()
    at = "2030-01-01T00:00:00+00:00"
    line = {"format_version": 2, "id": private, "content": "theirs", "scope": "team/x", "created_at": at}
    lines = [
        line,
        {**line, "scope": "mine"},
        {**line, "id": "new", "scope": "global"},
        {**line, "id": f"purged:{private}", "purged": {"reason": "request"}},
        {**line, "id": "linking", "links": [{"id": private, "type": "related"}], "source": {"file": "/their/file"}},
    ]
    (a.folder / "other-0123abcd").mkdir()
    (a.folder / "other-0123abcd/1.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert "global, which is not synced" in " ".join((await a.sync())["notices"])
    assert await a.export() == [before, {**line, "id": "linking", "kind": "note"}]


async def test_a_teammates_purge_is_a_forget_that_can_be_undone(team):
    a, b = team
    memory_id = await a.save("unwanted", scope="team/x")
    await settle(a, b)
    await a.call("forget", [memory_id], purge=True)
    await settle(a, b)
    assert await b.live() == []
    assert "unwanted" not in text_in(a.folder)
    await b.call("restore", [memory_id])
    assert f"{memory_id} is not shared" in (await b.sync())["notices"][0]
    await settle(a, b, scope=["team/*", "more"])
    assert (await a.export(), await b.live()) == ([], ["unwanted"])
    assert "unwanted" not in text_in(a.folder)


async def test_a_key_that_a_teammate_purged_can_be_used_again(team, machine):
    a, b = team
    memory_id = await a.save("unwanted", scope="team/x", key="k")
    await settle(a, b)
    await a.call("forget", [memory_id], purge=True)
    await settle(a, b)
    for saver, text in (b, "by b"), (a, "by a"):
        await saver.save(text, scope="team/x", key="k")
        await settle(a, b)
        assert await a.live() == await b.live() == [text]
    assert "unwanted" not in text_in(a.folder)


async def test_a_link_arrives_once_its_target_is_shared(team, machine):
    a, b = team
    linking, unlinked, old = [await a.save(text, scope="team/x") for text in ("linking", "unlinked", "old")]
    target = await a.save("target", scope="mine", supersedes=[old])
    for memory_id, links in (linking, [target]), (unlinked, [target]), (unlinked, []):
        await a.call("update", memory_id, links=links)
    await settle(a, b)
    assert target not in text_in(a.folder)
    await a.call("update", target, scope="team/x")
    await settle(a, b)
    await (late := machine("late")).sync(scope="team/*")
    for each in a, b, late:
        memories = {memory["id"]: memory for memory in await each.export()}
        assert [link["id"] for link in memories[linking]["links"]] == [memories[old]["superseded_by"]] == [target]
        assert "links" not in memories[unlinked]
        assert len(memories[linking]["events"]) == 2


async def test_narrower_scopes_take_the_rest_out_with_its_history(machine):
    a = machine("a")
    await a.call("remember_many", [{"content": f"filler {n}", "scope": "team"} for n in range(100)])
    moved = await a.save("secret draft", scope="mine")
    await a.save("secret plan", scope="mine")
    await a.sync()
    await a.call("update", moved, content="clean", scope="team")
    await a.sync()
    await a.sync(scope="team")
    assert "secret" not in text_in(a.folder)
    assert "clean" in text_in(a.folder)


async def test_a_forgotten_option_does_not_give_everything_to_a_team(team, machine):
    c = machine("c")
    await c.save("secret", scope="mine")
    with pytest.raises(InvalidInput, match="--scope"):
        await c.sync()
    assert "secret" not in text_in(c.folder)
