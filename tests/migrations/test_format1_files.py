"""A SQLite file that the format 1 release wrote, when it is put under a server, read-only or recovered."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hanzo_recall.backends.sqlite.backup import restore
from hanzo_recall.backends.sqlite.recovery import recover
from tests.harness import COMMAND, cli_json, contents
from tests.test_store_file import UNPRIVILEGED, run

WRITER = """
import asyncio
from hanzo_recall import MemoryService, PluginConfig
async def main():
    config = PluginConfig(backend_configs={"sqlite": {"path": "old.db"}}, embedding={"enabled": False})
    async with MemoryService(config) as memory:
        await memory.update((await memory.remember("The plan is Basic"))["id"], content="The plan is Pro")
asyncio.run(main())
"""


@pytest.fixture
def old_file(released):
    env = os.environ | {"PYTHONPATH": str(released / "product")}
    subprocess.run([sys.executable, "-c", WRITER], env=env, check=True)
    return Path("old.db")


@pytest.fixture
def store(home):
    return home / ".hanzo" / "memory.db"


@pytest.mark.parametrize("how", ["cp", "mv", "restore", "recover"])
async def test_it_is_migrated_when_put_under_a_running_service(old_file, store, service, how):
    await service.remember("The plan is Team")
    if how in ("cp", "mv"):
        run(how, old_file, store)
    elif how == "restore":
        await restore(store, old_file)
    else:
        await recover(old_file, Path("recovered.db"))
        await restore(store, Path("recovered.db"))
    [found] = (await service.recall("plan"))["memories"]
    memory = await service.get(found["id"])
    assert (memory["content"], memory["version"]) == ("The plan is Pro", 2)
    assert memory["history"][0]["content"] == "The plan is Basic"
    await service.remember("Billing is monthly")
    assert len(contents(cli_json("recall"))) == 2


def test_it_is_read_and_left_as_it_is_while_read_only(old_file, store):
    shutil.copy(old_file, store)
    store.parent.chmod(0o500)
    assert b"The plan is Pro" in run(*UNPRIVILEGED, *COMMAND, "recall", "plan")
    assert b"The plan is Basic" in run(*UNPRIVILEGED, *COMMAND, "export")
    assert store.read_bytes() == old_file.read_bytes()
