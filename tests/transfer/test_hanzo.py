import json
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from hanzo_recall.transfer.hanzo_store import waiting
from hanzo_recall.transfer.importing import import_path, undo_import
from tests.harness import contents
from tests.transfer.stored import SAMPLES, everything, live, sample

ROWS = sample("hanzo.json")


def create(path, mode="delete", columns=tuple(ROWS[0])):
    Path(path).parent.mkdir(exist_ok=True)
    connection = apsw.Connection(str(path))
    connection.pragma("journal_mode", mode)
    connection.execute(f"CREATE TABLE memories ({', '.join(columns)}, embedding BLOB)")
    values = [[json.dumps(row[c]) if isinstance(row[c], dict | list) else row[c] for c in columns] for row in ROWS]
    connection.executemany(f"INSERT INTO memories VALUES ({'?, ' * len(columns)}x'00')", values)
    return closing(connection)


def files(folder):
    return {file: file.is_file() and file.read_bytes() for file in Path(folder).rglob("*")}


@pytest.mark.parametrize("mode", ["delete", "wal", "wal left behind"])
async def test_the_database_comes_in_whole_and_stays_as_it_was(service, mode):
    with create("live/memory.db", mode.split()[0]):
        shutil.copytree("live", "left", ignore=shutil.ignore_patterns("*-shm"))
    folder = "left" if "left" in mode else "live"
    before = files(folder)
    report = await import_path(service, f"{folder}/memory.db")
    assert files(folder) == before
    assert (report["scopes"], report["retired"]) == ({"global": 4, "project/loom": 1, "user/u1": 1}, 2)
    by_text = {memory["content"]: memory for memory in await everything(service)}
    assert by_text["Route one: by the river"]["superseded_by"] == by_text["Route two: over the hill"]["id"]
    assert by_text["The café wants oat milk"]["tags"] == ["food"]
    assert contents(await service.recall("route or gate code")) == ["Route two: over the hill"]
    assert (await import_path(service, SAMPLES / "hanzo.json"))["added"] == 0


async def test_an_older_table_in_a_zip_with_its_log(service):
    with create("old/memory.db", "wal", columns=("memory_id", "project_id", "user_id", "content", "created_at")):
        archive = shutil.make_archive("old", "zip", "old")
    assert (await import_path(service, archive))["added"] == 6


async def test_a_version_added_later_supersedes_the_imported_one(service):
    with create("memory.db") as connection:
        await import_path(service, "memory.db")
        connection.execute(
            "INSERT INTO memories (memory_id, project_id, user_id, content, created_at, namespace, key)"
            " VALUES ('h7', 'default', 'default', 'Route three', '2026-05-01 10:00:00', 'default', 'route')"
        )
    await import_path(service, "memory.db")
    assert contents(await service.recall("route")) == ["Route three"]
    await undo_import(service)
    assert contents(await service.recall("route")) == ["Route two: over the hill"]


async def test_status_offers_the_table_in_our_own_file_and_importing_it_keeps_our_locks(service, home):
    path = home / ".hanzo" / "memory.db"
    assert await waiting(service) is None
    with create(path, "wal"):
        pass
    assert (await waiting(service)).endswith(f"hanzo-recall import {path}")
    assert (await import_path(service, path.parent, scope="mine"))["added"] == 6
    assert await waiting(service) is None
    # Had we lost our locks, another process would take itself for the last one, and delete the log.
    script = f"import apsw; c = apsw.Connection({str(path)!r}); c.execute('SELECT 1 FROM memories').get; c.close()"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert path.with_name("memory.db-wal").exists()
    await undo_import(service)
    assert await waiting(service)
    await import_path(service, SAMPLES / "hanzo.json")
    assert await waiting(service) is None


async def test_lancedb_tables(service):
    lancedb = pytest.importorskip("lancedb", reason="install the lancedb extra")
    common = {"created_at": "2026-04-01T10:00:00+00:00", "metadata": '{"tags": ["t"]}', "embedding": [0.0, 1.0]}
    tables = {
        "memories_default": [
            {"memory_id": f"m{n}", "project_id": "default", "content": f"Note {n}"} for n in range(12)
        ],
        "memories_u1": [{"memory_id": "m", "project_id": "loom", "content": "Theirs"}],
        "knowledge_bases": [{"knowledge_base_id": "kb_17", "name": "wool"}],
        "facts_kb_17": [{"fact_id": "f", "content": "Wool felts"}],
        "messages_s1": [{"message_id": "m", "role": "user", "content": "My password=hunter22"}],
    }
    database = lancedb.connect("lance")
    for name, rows in tables.items():
        database.create_table(name, [row | common for row in rows])
    before = files("lance")
    report = await import_path(service, "lance")
    assert report["scopes"] == {"global": 13, "kb/wool": 1, "project/loom/user/u1": 1}
    assert (await live(service))["My password=[redacted]"]["thread"] == "hanzo/s1"
    assert (await import_path(service, "lance"))["unchanged"] == 15
    assert files("lance") == before
