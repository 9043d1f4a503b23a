import json
import stat
from pathlib import Path

import pytest

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.errors import InvalidInput, Unavailable, Unsupported
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.memory import Memory
from hanzo_recall.transfer import snapshot
from hanzo_recall.transfer.exporting import export_lines, save
from hanzo_recall.transfer.importing import import_path, undo_import
from tests.harness import contents
from tests.transfer.stored import SAMPLES, another_service, everything, exported, lines, live, write


async def fill(service):
    """Between them, these have every field."""
    author = service.acting_as(Caller("team", ("team",), {}, "bot"))
    first = await author.remember(
        " 緑茶\u2028\0 \r\n", tags=["b", "a"], metadata={"z": 1.5, "a": [None, 2**70]}, thread="t"
    )
    old = await service.remember("The plan is Basic", created_at="1960-01-01", pinned=True)
    await service.remember("The plan is Pro", supersedes=[old["id"]])
    await service.remember("Expired", created_at="2019-01-01", expires_at="2020-01-01", key="k")
    await service.forget([(await service.remember("Forgotten", scope="elsewhere"))["id"]])
    await author.update(first["id"], content="Edited", links=[{"id": old["id"], "type": "fixes"}], tags=["c"])
    await import_path(service, SAMPLES / "diary.txt")


async def test_export_then_import_then_export_is_the_identity(service):
    await fill(service)
    backup = await exported(service)
    assert set().union(*await everything(service)) == {*Memory.__annotations__, "format_version", "history"} - {
        "purged"
    }
    async with another_service() as other:
        assert (await import_path(other, write("backup.jsonl", backup)))["added"] == 8
        assert await exported(other) == backup
        assert (await import_path(other, "backup.jsonl"))["unchanged"] == 8
        assert await exported(other) == backup
        assert contents(await other.recall("plan")) == ["The plan is Pro"]
        await undo_import(other)
        assert await exported(other) == ""


async def test_two_backends_give_the_same_bytes(service, tmp_path):
    pytest.importorskip("lancedb", reason="install the lancedb extra")
    await fill(service)
    backup = write("backup.jsonl", await exported(service))
    async with MemoryService(PluginConfig(enabled_backends=["lancedb"], embedding={"enabled": False})) as other:
        await import_path(other, backup)
        assert (await exported(other)).encode() == backup.read_bytes()


async def test_a_later_export_updates_and_an_earlier_one_does_not(service):
    memory_id = (await service.remember("Opens at 8"))["id"]
    write("early.jsonl", await exported(service))
    await service.update(memory_id, content="Opens at 9")
    write("late.jsonl", await exported(service))
    async with another_service() as other:
        await import_path(other, "early.jsonl")
        assert (await import_path(other, "late.jsonl"))["updated"] == 1
        await import_path(other, "early.jsonl")
        assert await exported(other) == await exported(service)
        await undo_import(other)
        assert await exported(other) == Path("early.jsonl").read_text()


async def test_an_edit_on_both_sides_keeps_both_texts(service):
    memory_id = (await service.remember("Opens at 8"))["id"]
    async with another_service() as other:
        await import_path(other, write("a.jsonl", await exported(service)))
        await other.update(memory_id, content="Opens at 7")
        await service.update(memory_id, content="Opens at 9")
        await import_path(other, write("b.jsonl", await exported(service)))
        [memory] = await everything(other)
    assert [each["content"] for each in (*memory["history"], memory)] == ["Opens at 8", "Opens at 7", "Opens at 9"]


@pytest.mark.parametrize("name", ["z.jsonl", "z.json"])
async def test_a_newer_version_is_refused_before_anything_is_written(service, name):
    write("in/a.jsonl", lines({"content": "First"}))
    records = [{"content": "Second"}, {"content": "Third", "format_version": 3}]
    write(f"in/{name}", lines(*records) if name.endswith("l") else json.dumps(records))
    with pytest.raises(InvalidInput, match=r" 2, has format version 3.*Upgrade"):
        await import_path(service, "in")
    assert await everything(service) == []


async def test_scope_and_tags_choose_what_is_exported(service):
    for scope, tags in ("team/a", ["x", "y"]), ("team/b", ["x"]), ("team_c", ["x", "y"]):
        await service.remember(scope, scope=scope, tags=tags)
    assert [m["content"] for m in await everything(service, scope="team/*")] == ["team/a", "team/b"]
    assert [m["content"] for m in await everything(service, tags="x,y")] == ["team/a", "team_c"]


async def test_an_export_is_one_moment_and_ends_under_constant_writes(service, monkeypatch):
    """Another writer counts up two memories together, and adds one more, before each page is read."""
    monkeypatch.setattr(snapshot, "_PAGE", 10)
    await import_path(service, write("a.jsonl", lines(*({"content": f"Note {n}"} for n in range(45)))))
    ids = [memory["id"] for memory in await everything(service)]
    store, count = await service.store(), 0
    changes = store.changes

    async def busy(cursor, limit):
        nonlocal count
        count += 1
        for memory_id in ids[0], ids[-1]:
            await service.update(memory_id, metadata={"count": count})
        await service.remember(f"Added {count}")
        if count == 3:
            await service.forget([ids[1]], purge=True)
        return await changes(cursor, limit)

    with monkeypatch.context() as patch:
        patch.setattr(store, "changes", busy)
        during = await exported(service)
    assert count > 5
    assert during == await exported(service)


async def test_a_failed_export_leaves_the_old_file_and_a_new_one_is_private(service):
    async def failing():
        yield "half\n"
        raise Unavailable("down")

    file = write("out/backup.jsonl", "old")
    with pytest.raises(Unavailable):
        await save(service, failing(), file)
    assert [each.read_text() for each in file.parent.iterdir()] == ["old"]
    await save(service, export_lines(service), Path("new.jsonl"))
    assert stat.S_IMODE(Path("new.jsonl").stat().st_mode) == 0o600


async def test_the_store_is_never_overwritten_by_its_export(service, home):
    await service.remember("Kept")
    with pytest.raises(InvalidInput, match="the store itself"):
        await save(service, export_lines(service), home / ".hanzo" / "memory.db")
    assert list(await live(service)) == ["Kept"]


async def test_markdown_shows_live_memories_as_text(service):
    await service.remember("<script>x</script> ![a](b)\n# Not a heading", scope="b", tags=["web"])
    for text in "Question", "Answer":
        await service.remember(text, scope="a", thread="chat")
    await service.forget([(await service.remember("Forgotten"))["id"]])
    page = await exported(service, format="markdown")
    assert [line for line in page.splitlines() if line and "UTC" not in line] == [
        *("# a", "## chat", "Question", "Answer"),
        *("# b", r"\<script>x\</script> !\[a\](b)", r"\# Not a heading"),
    ]
    assert "#web" in page


async def test_a_six_member_plugin_is_told_what_it_lacks():
    class Plain:
        name, capabilities = "plain", ()

        async def initialize(self): ...
        async def shutdown(self): ...
        async def store_memory(self, content, metadata): ...
        async def retrieve_memory(self, query, limit=10): ...

    service = MemoryService(PluginConfig(enabled_backends=["plain"], embedding={"enabled": False}))
    service.registry.register_plugin(Plain())
    async with service:
        for call in exported(service), import_path(service, SAMPLES / "lines.jsonl"):
            with pytest.raises(Unsupported, match="'records' capability"):
                await call


async def test_constant_writes_to_the_primary_do_not_hide_a_scope_owner(monkeypatch):
    pytest.importorskip("lancedb", reason="install the lancedb extra")
    owner = {"lancedb": {"scopes": ["team/*"]}}
    config = PluginConfig(enabled_backends=["sqlite", "lancedb"], backend_configs=owner, embedding={"enabled": False})
    async with MemoryService(config) as service:
        await service.remember("Shared", scope="team/a")
        store = await service.store()
        changes = store.changes

        async def busy(cursor, limit):
            await service.remember(f"After {cursor}")
            return await changes(cursor, limit)

        monkeypatch.setattr(store, "changes", busy)
        assert "Shared" in await live(service)
