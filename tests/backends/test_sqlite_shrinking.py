"""The SQLite file after a large purge."""

import sqlite3
from contextlib import closing

import pytest

from hanzo_recall import MemoryService, PluginConfig
from tests.harness import contents


@pytest.mark.parametrize("shared_with_another_program", [False, True])
async def test_the_file_shrinks_unless_it_holds_foreign_tables(tmp_path, shared_with_another_program):
    path = tmp_path / "store" / "memory.db"
    config = PluginConfig(embedding={"enabled": False}, backend_configs={"sqlite": {"path": str(path)}})
    if shared_with_another_program:
        path.parent.mkdir()
        with closing(sqlite3.connect(path)) as other:
            other.execute("CREATE TABLE theirs (x)")
    async with MemoryService(config) as service:
        await service.remember("the office opens at 8")
        await service.remember_many([{"content": f"{n} " + "filler " * 3000, "scope": "bulk"} for n in range(100)])
    before = path.stat().st_size
    async with MemoryService(config) as service, MemoryService(config) as second:
        assert contents(await second.recall("office")) == ["the office opens at 8"]
        await service.clear("bulk", purge=True)
        assert (path.stat().st_size < before / 4) != shared_with_another_program
        await second.remember("the office closes at 6")
        assert len(contents(await service.recall("office"))) == 2
    with closing(sqlite3.connect(path)) as check:
        assert check.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
