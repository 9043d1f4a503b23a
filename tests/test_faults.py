"""The SQLite store under crashes, a full disk, damage and files that are not its own."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from hanzo_recall import MemoryService
from hanzo_recall.backends.sqlite import database
from hanzo_recall.errors import BackendError, Unavailable
from tests.harness import cli, cli_json, contents

ROOT = Path(__file__).parents[1]


@pytest.fixture
def path(home):
    return home / ".hanzo" / "memory.db"


def sql(path, statement):
    with closing(apsw.Connection(str(path))) as connection:
        return connection.execute(statement).fetchall()


def fill(count):
    Path("in.jsonl").write_text(
        "".join(json.dumps({"content": f"note {n} " + "pad " * 40}) + "\n" for n in range(count))
    )
    cli("import", "in.jsonl")


def test_killed_writers_lose_nothing_acknowledged():
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.soak", "--stores", "1", "--rounds", "8", "--memories", "100"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    if "git fetch --unshallow" in done.stderr:
        pytest.skip(done.stderr.splitlines()[-1])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Result: 0 lost" in done.stdout


async def test_a_full_disk_refuses_the_write_and_keeps_the_rest(service):
    await service.remember("saved before")
    [backend] = service.registry.get_active_plugins()
    backend._db.rows("PRAGMA max_page_count = 1")
    with pytest.raises(BackendError, match="disk is full"):
        await service.remember("toobig " * 10_000)
    assert contents(await service.recall("saved toobig")) == ["saved before"]
    backend._db.rows("PRAGMA max_page_count = 1000000")
    await service.remember("saved after")
    assert sorted(contents(await service.recall("saved toobig"))) == ["saved after", "saved before"]


def test_a_write_that_the_system_refuses_is_not_acknowledged():
    resource = pytest.importorskip("resource")
    cli("remember", "saved before")
    done = cli(
        *("remember", "toobig " * 14_000),
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "free space" in done.stderr
    assert contents(cli_json("recall")) == ["saved before"]


@pytest.mark.parametrize("cut_short", [False, True])
def test_damage_is_reported_left_alone_and_recovered(path, cut_short):
    fill(1_000)
    pages = [n for (n,) in sql(path, "SELECT pageno FROM dbstat WHERE name = 'recall_records' AND pagetype = 'leaf'")]
    with path.open("r+b") as file:
        if cut_short:
            file.truncate(sorted(pages)[-5] * 4096)
        for page in () if cut_short else pages[10:13]:
            file.seek((page - 1) * 4096)
            file.write(b"\xff" * 4096)
    damaged = path.read_bytes()
    for command in ["doctor"], ["recall", "--limit", "1000"]:
        done = cli(*command, check=False)
        assert done.returncode == 1
        assert "doctor --recover" in done.stdout + done.stderr
    recovered = cli_json("doctor", "--recover")
    assert path.read_bytes() == damaged
    assert 950 < recovered["count"] < 1_000
    Path(recovered["file"]).replace(path)
    assert cli_json("doctor")["memories"] == recovered["count"]


async def test_a_newer_store_is_refused_untouched(path):
    cli("remember", "from the future")
    sql(path, "UPDATE recall_header SET format = format + 1")
    before = path.read_bytes()
    with pytest.raises(BackendError, match="newer hanzo-recall"):
        await MemoryService().remember("from the past")
    assert path.read_bytes() == before


async def test_hanzos_own_table_is_left_alone(path):
    sql(path, "CREATE TABLE memories (content); INSERT INTO memories VALUES ('theirs'); PRAGMA user_version = 7")
    async with MemoryService() as service:
        await service.remember("ours")
        assert contents(await service.recall()) == ["ours"]
    assert sql(path, "SELECT * FROM memories; PRAGMA user_version") == [("theirs",), (7,)]


def test_a_read_only_folder(path):
    # Root ignores permissions, unless it gives up that capability.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    path.parent.chmod(0o500)
    command = [*unprivileged, sys.executable, "-m", "hanzo_recall", "remember", "x"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert f"{path} cannot be written" in done.stderr
    assert not path.exists()


async def test_a_lock_that_is_never_released_ends_in_an_error(service, path, monkeypatch):
    await service.remember("saved before")
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.1)
    with closing(apsw.Connection(str(path))) as other:
        other.execute("BEGIN IMMEDIATE")
        assert contents(await service.recall()) == ["saved before"]
        with pytest.raises(Unavailable, match="locked"):
            await service.remember("blocked")


def test_forty_thousand_memories_are_counted_exported_and_erased():
    Path("in.jsonl").write_text("".join(f'{{"content": "n{n}"}}\n' for n in range(40_000)))
    cli("import", "in.jsonl")
    assert cli_json("status")["memories"] == 40_000
    assert cli("export").stdout.count("\n") == 40_000
    assert cli_json("forget", "--scope", "*", "--purge") == {"count": 40_000}
