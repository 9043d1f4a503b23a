"""The SQLite store while people copy, delete, replace and protect its file."""

import asyncio
import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.backends.sqlite import database, file, wal
from hanzo_recall.backends.sqlite.backup import back_up
from hanzo_recall.backends.sqlite.recovery import damage
from tests.harness import COMMAND, agent, cli, cli_json, contents

# Root ignores permissions, unless it gives up that capability.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture
def path(home, monkeypatch):
    monkeypatch.setattr(file, "CHECKPOINT_SECONDS", 0.05)
    return home / ".hanzo" / "memory.db"


def at(path):
    return MemoryService(PluginConfig(backend_configs={"sqlite": {"path": path}}, embedding={"enabled": False}))


async def held(service, query=""):
    return sorted(contents(await service.recall(query, limit=1_000)))


async def save(path, *texts):
    async with at(path) as service:
        for text in texts:
            await service.remember(text)


def run(*command):
    """In another process, since closing a file drops the locks that this one has on it."""
    return subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout


def eventually(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("It never happened.")


def stored_bytes(path):
    return run("cat", *path.parent.glob(f"{path.name}*"))


async def test_the_file_alone_becomes_whole_even_while_the_event_loop_is_blocked(path):
    async with at(path) as service:
        await service.remember("the last write")
        eventually(lambda: b"the last write" in run("cat", path) and Path(f"{path}-wal").stat().st_size < 9_000)
        run("cp", path, "copy.db")
    async with at("copy.db") as copy:
        assert await held(copy) == ["the last write"]


async def test_a_command_leaves_the_file_whole_beside_an_open_store(path, monkeypatch):
    monkeypatch.setattr(file, "CHECKPOINT_SECONDS", 3_600)
    async with at(path):
        cli("remember", "from a command")
        run("cp", path, "copy.db")
    async with at("copy.db") as copy:
        assert await held(copy) == ["from a command"]


CHANGES = {
    "cp over": ("cp backup.db {0}", ["backed up"]),
    "mv over": ("mv backup.db {0}", ["backed up"]),
    "rm": ("rm {0}", []),
    "rm all": ("rm {0}*", []),
    "rm folder": ("rm -r $(dirname {0})", []),
    "emptied": (": > {0}", []),
    "rm log": ("rm {0}-wal", ["backed up", "second"]),
    "rm index": ("rm {0}-shm", ["backed up", "second"]),
    "rm log and index": ("rm {0}-*", ["backed up", "second"]),
    "touch": ("touch {0}", ["backed up", "second"]),
}


@pytest.mark.parametrize("pause", [0.05, 3_600], ids=["checkpointed", "still in the log"])
@pytest.mark.parametrize("change", CHANGES)
async def test_servers_follow_the_file(path, monkeypatch, change, pause):
    monkeypatch.setattr(file, "CHECKPOINT_SECONDS", pause)
    command, left = CHANGES[change]
    await save(path, "backed up")
    await back_up(path, Path("backup.db"))
    async with at(path) as one, at(path) as other:
        await one.remember("second")
        assert await held(other, "second") == ["second"]
        if pause < 1:
            eventually(lambda: b"second" in run("cat", path) and Path(f"{path}-wal").stat().st_size < 9_000)
        run("sh", "-c", command.format(path))
        await one.remember("x1")
        await other.remember("x2")
        for service in one, other:
            assert await held(service, "backed second x1 x2") == [*left, "x1", "x2"]
    assert damage(path) is None
    async with at(path) as again:
        assert await held(again) == [*left, "x1", "x2"]


@pytest.mark.parametrize("how", ["cp", "mv"])
@pytest.mark.parametrize("wrote", [True, False])
async def test_a_new_process_meets_the_replaced_file_first(path, monkeypatch, how, wrote):
    monkeypatch.setattr(file, "CHECKPOINT_SECONDS", 3_600)
    await save("other.db", "apple")
    await save(path, "pear")
    async with at(path) as service:
        if wrote:
            await service.remember("pear " * 5_000)
        assert await held(service, "pear")
        run(how, "other.db", path)
        cli("remember", "plum")
        assert await held(service, "apple pear plum") == ["apple", "plum"]
    assert damage(path) is None


async def test_a_log_still_counts_for_an_exact_copy_of_its_file(path, monkeypatch):
    monkeypatch.setattr(file, "CHECKPOINT_SECONDS", 3_600)
    await save(path, "pear")
    async with at(path) as service:
        await service.remember("plum")
        run("sh", "-c", f"cp {path} copy.db; mv copy.db {path}")
        await service.remember("quince")
        assert await held(service) == ["pear", "plum", "quince"]


async def test_a_save_waits_for_a_slow_copy(path, monkeypatch):
    monkeypatch.setattr(wal, "_COPY_PAUSE_SECONDS", 3_600)
    await save("other.db", "apple")
    async with at(path) as service:
        await service.remember("pear")
        run("sh", "-c", f"head -c 8192 other.db > {path}")
        saving = asyncio.create_task(service.remember("plum"))
        await asyncio.sleep(0.02)
        run("sh", "-c", f"tail -c +8193 other.db >> {path}")
        await saving
        assert await held(service) == ["apple", "plum"]
    assert damage(path) is None


async def test_a_server_that_only_read_sees_a_file_copied_over(path):
    await save("other.db", "apple")
    await save(path, "pear")
    async with at(path) as service:
        assert await held(service, "pear") == ["pear"]
        run("cp", "other.db", path)
        assert await held(service, "apple pear") == ["apple"]


async def test_a_file_that_is_moved_away_takes_its_last_writes_along(path, monkeypatch):
    monkeypatch.setattr(file, "CHECKPOINT_SECONDS", 3_600)
    async with at(path) as service:
        await service.remember("before")
        path.rename("old.db")
        await service.remember("after")
        assert await held(service) == ["after"]
    async with at("old.db") as old:
        assert await held(old) == ["before"]


KILLED = """
import asyncio, os
from hanzo_recall import MemoryService
async def main():
    await MemoryService().remember("unsaved " * 5_000)
    os._exit(0)
asyncio.run(main())
"""


async def test_the_log_of_a_killed_process_counts_for_its_own_file_only(path):
    await save("other.db", "apple")
    await save(path, "pear")
    run(sys.executable, "-c", KILLED)
    shutil.copytree(path.parent, "moved")
    async with at("moved/memory.db") as moved:
        assert len(await held(moved)) == 2
    shutil.copy("other.db", path)
    async with at(path) as service:
        assert await held(service) == ["apple"]
    assert damage(path) is None


@pytest.mark.parametrize("statement", ["VACUUM", "PRAGMA user_version = 7", "CREATE TABLE theirs (x)"])
async def test_what_another_program_writes_through_sqlite_is_kept(path, statement):
    await save(path, "pear")
    with closing(apsw.Connection(str(path))) as other:
        other.execute(f"{statement}; UPDATE recall_header SET epoch = 1000")
        cli("remember", "plum")
        assert other.execute("SELECT epoch >= 1000 FROM recall_header").get
    assert sorted(contents(cli_json("recall"))) == ["pear", "plum"]


async def test_a_restore_by_sqlites_own_backup_api_is_seen(path):
    await save("other.db", "apple")
    async with at(path) as service:
        await service.remember("pear")
        assert await held(service, "pear") == ["pear"]
        with closing(apsw.Connection("other.db")) as source, closing(apsw.Connection(str(path))) as target:
            target.set_busy_timeout(10_000)
            with target.backup("main", source, "main") as backup:
                backup.step()
        cli("remember", "plum")
        assert await held(service, "pear") == []
        assert await held(service, "apple plum") == ["apple", "plum"]


async def test_random_saves_and_replacements_match_a_model(path):
    rng, now, copies = random.Random(1), [], []
    await save(path)
    async with agent() as server, at(path) as service:
        for step in range(120):
            if (action := rng.random()) < 0.7:
                text = f"note n{step} {'pad' * rng.choice([1, 30])}"
                await (service.remember(text) if action < 0.35 else server.call("remember", content=text))
                now = sorted([*now, text])
            elif action < 0.8:
                with closing(apsw.Connection(str(path))) as other:
                    other.set_busy_timeout(10_000)
                    other.execute("VACUUM INTO ?", (f"{len(copies)}.db",))
                copies.append(now)
            elif copies:
                chosen = rng.randrange(len(copies))
                shutil.copy(f"{chosen}.db", "next.db")
                Path("next.db").replace(path)
                now = copies[chosen]
            assert await held(service, "note") == now
    assert damage(path) is None


async def test_a_purge_finishes_when_a_reader_leaves(path, monkeypatch):
    monkeypatch.setattr(database, "_SCRUB_SECONDS", 0.05)
    async with at(path) as service:
        secret = (await service.remember("the launch is in zanzibar"))["id"]
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as reader:
            reader.execute("BEGIN; SELECT count(*) FROM recall_records").fetchall()
            assert "Another program is reading" in str(cli_json("forget", "--purge", secret)["notices"])
            assert await held(service) == []
            assert b"zanzibar" in stored_bytes(path)
        eventually(lambda: b"zanzibar" not in stored_bytes(path))


@pytest.mark.parametrize("protected", ["file", "folder"])
def test_a_read_only_store_is_read_and_takes_writes_again_later(path, protected):
    cli("remember", "hello")
    target, before = path if protected == "file" else path.parent, path.read_bytes()
    target.chmod(0o500)
    for command in "recall", "export":
        assert b"hello" in run(*UNPRIVILEGED, *COMMAND, command)
    assert b"No problems" in run(*UNPRIVILEGED, *COMMAND, "doctor")
    with pytest.raises(subprocess.CalledProcessError) as refused:
        run(*UNPRIVILEGED, *COMMAND, "remember", "refused")
    assert b"cannot be written" in refused.value.stderr
    assert path.read_bytes() == before
    target.chmod(0o700)
    run(*UNPRIVILEGED, *COMMAND, "remember", "again")
    assert sorted(contents(cli_json("recall"))) == ["again", "hello"]
