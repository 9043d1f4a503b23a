"""Keys, kinds, versions, purges and the past, through the service."""

import asyncio
import json

import pytest

from hanzo_recall.errors import Conflict, InvalidInput
from hanzo_recall.model import limits, times
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.transfer.importing import import_path, undo_import
from hanzo_recall.writing.merging import merge_records, unmerged
from tests.harness import agent, contents
from tests.transfer.stored import SAMPLES, another_service, everything, exported, lines, live, write

DAY = 86_400


async def save(service, content, **options):
    return (await service.remember(content, **options))["id"]


async def exchange(one, other):
    files = [write(f"{n}.jsonl", await exported(each)) for n, each in enumerate((one, other))]
    await import_path(other, files[0])
    await import_path(one, files[1])


async def records(service):
    return await (await service.store()).scan(Filter(), 1_000)


async def test_a_key_gives_one_id_everywhere_and_keeps_its_last_versions(service):
    first = await service.remember("state 0", key="state", tags=["kept"], metadata={"old": 1})
    for n in range(1, 130):
        last = await service.remember(f"state {n}", key="state")
    assert (last["id"], last["version"], "repeat" in last) == (first["id"], 130, False)
    assert (await service.remember("state 129", key="state"))["repeat"]
    memory = await service.get(first["id"])
    assert (memory["tags"], "metadata" in memory, len(memory["changes"])) == (["kept"], False, limits.KEYED_VERSIONS)
    assert [f'"state {n}"' in await exported(service) for n in (0, 29, 30)] == [False, False, True]
    assert contents(await service.recall(key="state")) == ["state 129"]
    async with another_service() as other:
        assert await save(other, "from elsewhere", key="state") == first["id"]
        assert await save(other, "from elsewhere", key="state", scope="other") != first["id"]
        await exchange(service, other)
        assert contents(await service.recall()) == ["from elsewhere"]


async def test_a_key_stays_unique_and_can_be_used_again(service):
    one, two = [await save(service, scope, key="k", scope=scope) for scope in "ab"]
    with pytest.raises(InvalidInput, match="already has a memory with the key"):
        await service.update(two, scope="a")
    await service.forget([one])
    assert await save(service, "back", key="k", scope="a") == one
    await service.forget([one], purge=True)
    assert await save(service, "anew", key="k", scope="a") == await save(service, "again", key="k", scope="a") != one
    assert contents(await service.recall(scope="a")) == ["again"]


async def test_imports_have_kinds_and_recall_takes_one(service):
    for name in "transcript.jsonl", "diary.txt", "MEMORY.md", "mem0.json", "memory.jsonl", "memories.json":
        await import_path(service, SAMPLES / name)
    kinds = {(m["source"]["file"].rpartition("/")[2], m["kind"]) for m in await everything(service)}
    assert {each for each in kinds if each[1] != "note"} == {
        ("transcript.jsonl", "conversation"),
        ("diary.txt", "document"),
    }
    assert len(kinds) == 6
    for kind in "note", "document", "conversation":
        assert {m["kind"] for m in (await service.recall(scope="*", kind=kind))["memories"]} == {kind}
    await import_path(service, write("a.jsonl", lines({"content": "Theirs", "kind": "bug", "key": "x"})))
    assert (await live(service))["Theirs"]["metadata"] == {"kind": "bug", "key": "x"}


async def test_an_edit_from_an_old_copy_is_refused_with_the_present_one(service):
    saved = await save(service, "one")
    assert (await service.update(saved, content="two", if_version=1))["version"] == 2
    with pytest.raises(Conflict) as refused:
        await service.update(saved, content="three", if_version=1)
    assert (refused.value.present["content"], refused.value.present["version"]) == ("two", 2)


async def test_the_history_names_everyone_and_the_author_wrote_the_text(service):
    one, two = (service.acting_as(Caller("team", ("team",), {}, name)) for name in ("one", "two"))
    saved = await save(one, "rule", created_at="2020-01-01")
    assert (await two.update(saved, pinned=True))["author"] == "one"
    await two.remember("rule", metadata={"approved": True})
    await one.forget([saved])
    await two.restore([saved])
    changes = (await service.get(saved))["changes"]
    assert [(each["action"], each["by"], each.get("fields")) for each in changes] == [
        ("save", "one", None),
        ("edit", "two", ["pinned"]),
        ("repeat", "two", ["metadata"]),
        ("forget", "one", None),
        ("restore", "two", None),
    ]
    assert changes[0]["at"] > "2026"


async def test_a_tool_pages_a_long_history():
    async with agent() as client:
        saved = (await client.call("remember", content="word " * 800))["id"]
        for n in range(25):
            page = await client.call("update", id=saved, metadata={"step": n})
        assert len(json.dumps(page, ensure_ascii=False)) < 10_000
        changes = page["changes"]
        while "cursor" in page:
            page = await client.call("get", id=saved, cursor=page["cursor"])
            changes = page["changes"] + changes
        assert [change["action"] for change in changes] == ["save"] + ["edit"] * 25
        assert "version 26" in await client.error("update", id=saved, content="late", if_version=3)


@pytest.mark.parametrize("end", ["forget", "supersede", "expire"])
async def test_restoring_leaves_the_past_as_it_was(service, clock, end):
    def later():
        clock(60)
        return times.to_text(times.now())

    saved = await save(service, "the old note")
    shown = later()
    later()
    if end == "expire":
        await service.update(saved, expires_at=later())
    else:
        await (service.forget([saved]) if end == "forget" else save(service, "other", supersedes=[saved]))
    hidden = later()
    later()
    await service.restore([saved])
    found = [contents(await service.recall("note", as_of=moment)) for moment in (shown, hidden, later())]
    assert found == [["the old note"], [], ["the old note"]]


async def test_a_forget_with_the_clock_set_back_can_be_restored(service, clock):
    clock(-100 * DAY)
    old = await save(service, "old")
    clock(100 * DAY)
    await save(service, "recent")
    clock(-40 * DAY)
    await service.forget([old])
    clock(40 * DAY)
    assert (await service.restore([old]))["count"] == 1


async def test_superseding_what_is_superseded_replaces_its_successor(service):
    first = await save(service, "port 1")
    second = await save(service, "port 2", supersedes=[first])
    assert (await service.remember("port 3", supersedes=[first]))["superseded"] == [second]
    assert (await service.remember("port 3", supersedes=[first]))["superseded"] == []
    assert contents(await service.recall("port")) == ["port 3"]


async def test_of_memories_that_supersede_each_other_the_latest_stays_live(service):
    one, two = await save(service, "port 1"), await save(service, "port 2")
    async with another_service() as other:
        await exchange(service, other)
        await save(service, "port 2", supersedes=[one])
        await save(other, "port 1", supersedes=[two])
        await exchange(service, other)
        assert contents(await service.recall()) == contents(await other.recall()) == ["port 1"]
        assert await exported(service) == await exported(other)
    ids = [await save(service, f"door {n}", scope="doors") for n in range(2)]
    await asyncio.gather(*(save(service, f"door {n}", scope="doors", supersedes=[ids[1 - n]]) for n in range(2)))
    assert len(contents(await service.recall(scope="doors"))) == 1


async def test_exchanged_exports_keep_the_changes_of_both(service):
    saved = await save(service, "old text")
    async with another_service() as other:
        await exchange(service, other)
        await service.update(saved, content="new text")
        await other.update(saved, pinned=True)
        await exchange(service, other)
        assert await exported(service) == await exported(other)
    assert [(m["content"], m["pinned"]) for m in await everything(service)] == [("new text", True)]


@pytest.mark.parametrize("edits", [0, 1])
async def test_a_line_that_was_edited_in_the_file_is_one_edit(service, edits):
    saved = await save(service, "old text")
    for _ in range(edits):
        await service.update(saved, pinned=True)
    [line] = await everything(service)
    file = write("edited.jsonl", lines({**line, "content": "new text"}))
    assert [(await import_path(service, file))["updated"] for _ in range(2)] == [1, 0]
    memory = await service.get(saved)
    assert (memory["content"], memory["history"][-1]["content"]) == ("new text", "old text")


@pytest.mark.parametrize("name", ["lines.jsonl", "diary.txt", "mem0.json", "export"])
async def test_what_was_purged_stays_out_until_it_is_saved_on_purpose(service, name):
    await import_path(service, SAMPLES / name.replace("export", "lines.jsonl"))
    source = write("backup.jsonl", await exported(service)) if name == "export" else SAMPLES / name
    memory = next(iter((await live(service)).values()))
    await service.forget([memory["id"]], purge=True)
    report = await import_path(service, source)
    assert (report["added"], report["purged"], memory["content"] in await live(service)) == (0, 1, False)
    assert await save(service, memory["content"], scope=memory["scope"]) != memory["id"]
    await import_path(service, source)
    assert memory["content"] in await live(service)


async def test_undo_keeps_what_was_then_saved_on_purpose(service):
    await import_path(service, write("a.jsonl", lines({"content": "X"}, {"content": "Y"})))
    await save(service, "X")
    assert [(await undo_import(service))["kept"], list(await live(service))] == [1, ["X"]]


async def test_markers_travel_with_records_and_an_import_after_an_undo_outlives_them(service):
    file = write("a.jsonl", lines({"content": "imported"}))
    await import_path(service, file)
    purged = await save(service, "purged")
    async with another_service() as other:
        ours, theirs = await service.store(), await other.store()
        assert await merge_records(theirs, await records(service)) == 2
        await other.update(purged, content="edited meanwhile")
        await service.forget([purged], purge=True)
        await undo_import(service)
        assert await unmerged(ours, await records(other)) == []
        await merge_records(theirs, await records(service))
        assert await exported(other) == ""
        await import_path(service, file)
        await merge_records(ours, await records(other))
        await merge_records(theirs, await records(service))
        assert list(await live(service)) == list(await live(other)) == ["imported"]


async def test_a_thread_stays_in_order_after_purges_moves_and_backdating(service):
    ids = [await save(service, f"turn {n}", thread="t", created_at=f"2020-01-{20 - n}") for n in range(6)]
    await service.forget(ids[1:3], purge=True)
    await service.update(ids[3], thread="other")
    await save(service, "last", thread="t")
    positions = {m["content"]: m["position"] for m in await everything(service) if m["thread"] == "t"}
    assert positions == {"turn 0": 0, "turn 4": 4, "turn 5": 5, "last": 6}


async def test_keys_that_join_a_thread_in_one_batch_keep_their_order(service):
    await service.remember_many([{"content": name, "key": name} for name in "ab"])
    await service.remember_many([{"content": name, "key": name, "thread": "talk"} for name in "bac"])
    memories = [unpack(record) for record in await (await service.store()).scan(Filter(), 10)]
    assert {memory["content"]: memory["position"] for memory in memories} == {"b": 0, "a": 1, "c": 2}


async def test_captured_text_that_is_saved_on_purpose_becomes_a_note(service):
    captured = await save(service, "Deploys go through staging", kind="conversation")
    assert await save(service, "Deploys go through staging") == captured
    assert await save(service, "Deploys go through staging", kind="conversation") == captured
    assert contents(await service.recall(kind="note")) == ["Deploys go through staging"]


@pytest.mark.parametrize("ending", ["edit", "purge"])
async def test_a_text_that_is_saved_and_ended_again_and_again_needs_few_calls(service, monkeypatch, ending):
    ids = set()
    for number in range(40):
        ids.add(saved := await save(service, "Status: in progress"))
        await (
            service.update(saved, content=f"done {number}") if ending == "edit" else service.forget([saved], purge=True)
        )
    store, reads = await service.store(), []
    read = type(store).read

    async def counted(self, **wanted):
        reads.append(wanted)
        return await read(self, **wanted)

    monkeypatch.setattr(type(store), "read", counted)
    ids.add(await save(service, "Status: in progress"))
    assert len(ids) == 41
    assert len(reads) <= 10
