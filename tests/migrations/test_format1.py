"""Stores and exports that the format 1 release really wrote, while it is still running."""

import asyncio
import itertools
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from hanzo_recall import MemoryService
from hanzo_recall.access import tokens
from hanzo_recall.backends.sqlite_plugin import SQLiteBackendPlugin
from hanzo_recall.errors import BackendError, NeedsMigration
from hanzo_recall.migrations import ensure_format, stores
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import FORMAT_1_FENCE
from hanzo_recall.transfer.importing import import_path, list_imports, undo_import
from tests.harness import cli, cli_json, contents
from tests.servers.postgres import pgbouncer, postgres_server
from tests.servers.redis import redis_server
from tests.transfer.stored import another_service, everything, lines, write


class OldServer:
    def __init__(self, process):
        self._process = process
        self.held = json.loads(process.stdout.readline())

    def remember(self):
        print(file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def stop(self):
        self._process.communicate()


@pytest.fixture
def old_server(released, home, tmp_path, monkeypatch):
    """Call it with a primary and any mirrors."""
    monkeypatch.syspath_prepend(released / "example")
    monkeypatch.setenv("PYTHONPATH", str(released / "example"))
    with ExitStack() as stack:

        def settings_of(name):
            if name in ("lancedb", "redis", "postgres"):
                pytest.importorskip({"postgres": "asyncpg"}.get(name, name), reason=f"install the {name} extra")
            if name in ("redis", "postgres"):
                server = redis_server(tmp_path / "redis") if name == "redis" else postgres_server()
                return {"url": stack.enter_context(server).url}
            return {}

        def start(primary, *mirrors):
            settings = {name: settings_of(name) for name in (primary, *mirrors)}
            config = {"enabled_backends": [primary], "backend_configs": settings, "embedding": {"enabled": False}}
            (home / ".hanzo" / "hanzo_config.json").write_text(json.dumps(config))
            command = [sys.executable, Path(__file__).with_name("format1_writer.py"), *mirrors]
            env = os.environ | {"PYTHONPATH": os.pathsep.join([str(released / "product"), str(released / "example")])}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            return OldServer(stack.enter_context(subprocess.Popen(command, env=env, **pipes)))

        yield start


def as_format_1(exported):
    added = ("format_version", "kind", "events", "saved_at")
    return [{name: value for name, value in line.items() if name not in added} for line in exported]


@pytest.mark.parametrize("backend", ["sqlite", "lancedb", "journal", "redis", "postgres"])
async def test_a_store_opens_whole_and_its_old_servers_stop_writing(old_server, backend):
    old = old_server(backend)
    if backend in ("redis", "postgres"):
        assert "hanzo-recall migrate" in cli("recall", check=False).stderr
        assert "id" in old.remember()
        assert cli_json("migrate")["migrated"] == [backend]
        assert cli_json("forget", "--scope", "late", "--purge")["count"] == 1
    async with MemoryService() as service:
        assert "newer hanzo-recall" in old.remember()["error"]
        exported, store = await everything(service), await service.store()
        assert as_format_1(exported) == as_format_1(old.held["export"])
        assert {m["content"].split()[-1]: m["kind"] for m in exported if m["kind"] != "note"} == {
            **dict.fromkeys(["Stays", "Goes", "Comes"], "document"),
            **dict.fromkeys(["did", "slow?"], "conversation"),
        }
        office = await service.get(old.held["office"]["id"])
        assert old.held["office"].items() <= office.items()
        assert contents(await service.recall(as_of=old.held["earlier"], scope="*")) == contents(old.held["then"])
        assert contents(await service.recall("office opens", scope="team")) == [office["content"]]
        assert (await tokens.verify(store, old.held["token"])).name == "bot"
        assert [r.vectors.data for r in await store.scan(Filter(), 100) if r.vectors] == [bytes([127, 0, 0, 0])]

        assert len(await list_imports(service)) == 2
        await undo_import(service)
        assert as_format_1(await everything(service)) == as_format_1(old.held["before_import"])
        await undo_import(service)
        assert not any("source" in memory for memory in await everything(service))
        assert (await service.update(office["id"], pinned=True))["version"] == office["version"] + 1
        assert (await service.migrate())["migrated"] == []


async def test_a_store_migrates_through_a_transaction_pooler(old_server, home):
    old, file = old_server("postgres"), home / ".hanzo" / "hanzo_config.json"
    config = json.loads(file.read_text())
    settings = config["backend_configs"]["postgres"]
    with pgbouncer(settings["url"], "transaction") as pooler:
        settings["url"] = f"{pooler.url}?sslmode=require"
        file.write_text(json.dumps(config))
        assert cli_json("migrate")["migrated"] == ["postgres"]
        assert "newer hanzo-recall" in old.remember()["error"]
        async with MemoryService() as service:
            assert as_format_1(await everything(service)) == as_format_1(old.held["export"])


async def test_a_mirror_waits_for_its_migration_and_then_carries_on(old_server):
    old = old_server("sqlite", "redis")
    old.stop()
    cli("remember", "Saved in between")
    mirror = next(row for row in cli_json("backends")["backends"] if row["name"] == "redis")
    assert "hanzo-recall migrate" in mirror["error"]
    assert cli_json("migrate")["migrated"] == ["redis"]
    exported = cli("export").stdout
    cli("enable", "redis", "--set", "conversations=true")  # The old store holds imported chats.
    cli("use", "redis")
    assert cli("export").stdout == exported
    assert len(exported.splitlines()) == len(old.held["export"]) + 1


async def test_an_export_imports_whole_and_merges_with_the_migrated_store(old_server):
    old = old_server("sqlite")
    file = write("backup.jsonl", lines(*old.held["export"]))
    async with another_service() as other, MemoryService() as migrated:
        assert (await import_path(other, file))["failed"] == 0
        assert as_format_1(await everything(other)) == as_format_1(old.held["export"])
        assert await everything(other) == await everything(migrated)
        for older in file, write("older.jsonl", lines(*old.held["before_import"])):
            await import_path(migrated, older)
            assert contents(await migrated.recall(scope="*", limit=99)) == contents(
                await other.recall(scope="*", limit=99)
            )


async def test_a_hook_never_migrates(old_server):
    old = old_server("sqlite")
    said = cli("hook", "SessionStart", input="{}").stdout
    assert "hanzo-recall migrate" in said and "call such as recall" in said and "others share" not in said
    assert "id" in old.remember()


class Killed(Exception):
    pass


class Dying(SQLiteBackendPlugin):
    """Dies just after its last allowed change."""

    changes_left = 0

    async def write(self, records, *, copy=False):
        return self._counted(await super().write(records, copy=copy))

    async def swap_state(self, key, old, new):
        return self._counted(await super().swap_state(key, old, new))

    def _counted(self, result):
        self.changes_left -= 1
        if not self.changes_left:
            raise Killed
        return result


async def test_it_resumes_after_a_kill_at_any_point_and_two_may_run_at_once(old_server, home, monkeypatch):
    old = old_server("sqlite")
    old.stop()
    monkeypatch.setattr(stores, "_PAGE", 8)
    for steps in itertools.count(1):
        copy = shutil.copy(home / ".hanzo" / "memory.db", f"{steps}.db")
        dying, other = Dying(copy), SQLiteBackendPlugin(copy)
        dying.changes_left = steps
        await dying.initialize()
        await other.initialize()
        try:
            await ensure_format(dying, "store", allowed=True)
            break
        except Killed:
            if steps < 4:
                with pytest.raises(NeedsMigration, match="not finished"):
                    await ensure_format(other, "store", allowed=False)
            await asyncio.gather(*(ensure_format(each, "store", allowed=True) for each in (dying, other)))
        finally:
            await dying.shutdown()
            await other.shutdown()
        async with another_service(copy) as service:
            assert as_format_1(await everything(service)) == as_format_1(old.held["export"])
    assert steps > 8


async def test_a_store_that_a_newer_release_migrated_is_refused_untouched(service):
    await service.remember("Kept")
    store = await service.store()
    [note] = (await store.state(FORMAT_1_FENCE)).values()
    await store.swap_state(FORMAT_1_FENCE, note, '{"format": 3}')
    before = await store.changes(None, 10)
    with pytest.raises(BackendError, match="newer hanzo-recall"):
        await MemoryService(service.config).remember("More")
    assert await store.changes(None, 10) == before
