import asyncio
import json
from pathlib import Path

import pytest

from hanzo_recall import MemoryService, PluginConfig
from tests.harness import agent, cli, cli_json, contents


async def held(path):
    config = PluginConfig(backend_configs={"sqlite": {"path": str(path)}}, embedding={"enabled": False})
    async with MemoryService(config) as service:
        return {memory["content"] for memory in (await service.recall(limit=1_000))["memories"]}


async def test_every_save_during_a_restore_is_in_the_store_or_in_the_kept_file(home):
    saved = set()
    async with agent() as one, agent() as other:
        await one.call("remember", content="backed up")
        cli("backup", "backup.db")
        assert [file.name for file in Path().iterdir()] == ["backup.db"]
        await other.call("remember", content="second")
        restoring = asyncio.create_task(asyncio.to_thread(cli_json, "backup", "--restore", "backup.db"))
        while not restoring.done() and len(saved) < 900:
            saved.add(text := f"n{len(saved)}")
            await (one if len(saved) % 2 else other).call("remember", content=text)
            await asyncio.sleep(0.01)
        replaced = (await restoring)["replaced"]
        await one.call("remember", content="last")
        assert sorted(contents(await other.call("recall", query="backed second last"))) == ["backed up", "last"]
    now, kept = await held(home / ".hanzo" / "memory.db"), await held(replaced)
    assert (now | kept, now & kept) == ({"backed up", "second", "last", *saved}, {"backed up"})
    cli("doctor")


def test_only_a_backup_is_overwritten(home):
    store = home / ".hanzo" / "memory.db"
    cli("remember", "one")
    cli("backup", "backup.db")
    cli("backup", "backup.db")
    Path("notes.md").write_text("mine")
    Path("another.db").write_bytes(store.read_bytes())
    for target in Path("notes.md"), Path("another.db"), store:
        before = target.read_bytes()
        assert "not a backup of ours" in cli("backup", target, check=False).stderr
        assert target.read_bytes() == before
    assert "cannot be written" in cli("backup", "missing/backup.db", check=False).stderr


@pytest.mark.parametrize("content", [b"", b"not a database" * 100, None])
def test_a_file_that_is_no_whole_store_is_not_restored(content):
    cli("remember", "one")
    cli("backup", backup := Path("backup.db"))
    backup.write_bytes(backup.read_bytes()[:10_000] if content is None else content)
    assert "backup.db" in cli("backup", "--restore", backup, check=False).stderr
    assert contents(cli_json("recall")) == ["one"]


def test_a_damaged_or_missing_store_is_restored(home):
    store = home / ".hanzo" / "memory.db"
    cli("remember", "one")
    cli("backup", "backup.db")
    store.write_bytes(b"garbage" * 1_000)
    assert Path(cli_json("backup", "--restore", "backup.db")["replaced"]).read_bytes() == b"garbage" * 1_000
    store.unlink()
    assert "replaced" not in cli_json("backup", "--restore", "backup.db")
    assert contents(cli_json("recall")) == ["one"]


def test_a_restore_leaves_the_tokens_as_they_are_now():
    cli("token", "create", "leaver")
    cli("backup", "backup.db")
    cli("token", "revoke", "leaver")
    cli("token", "create", "joiner")
    before = cli_json("token", "list")
    cli("backup", "--restore", "backup.db")
    assert cli_json("token", "list") == before


def test_it_says_what_it_does_not_cover():
    cli("remember", "one")
    owner = {"enabled_backends": ["sqlite", "lancedb"], "backend_configs": {"lancedb": {"scopes": ["team/*"]}}}
    Path("owner.json").write_text(json.dumps(owner))
    assert "lancedb owns team/*" in cli_json("backup", "a.db", "--config", "owner.json")["notices"][0]
    Path("other.json").write_text('{"enabled_backends": ["lancedb", "sqlite"]}')
    assert "hanzo-recall export" in cli("backup", "b.db", "--config", "other.json", check=False).stderr
