"""The SQLite store under Windows' locks, where an open file can be neither removed nor replaced."""

import subprocess
import sys
from pathlib import Path

import pytest

from hanzo_recall import MemoryService
from hanzo_recall.backends.sqlite.backup import back_up, restore
from hanzo_recall.backends.sqlite.recovery import damage
from hanzo_recall.errors import InvalidInput
from tests.harness import contents

# It opens and closes the store for each save, as commands and hooks do, or keeps it open, as a server does.
WRITER = """
import asyncio, sys
from hanzo_recall import MemoryService
async def main(name, saves_per_opening):
    for opening in range(10**6):
        async with MemoryService() as service:
            for n in range(int(saves_per_opening)):
                await service.remember(text := f"{name}o{opening}n{n}")
                print(text, flush=True)
                if not sys.stdin.readline():
                    return
asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def path(home):
    return home / ".hanzo" / "memory.db"


async def held():
    async with MemoryService() as service:
        return set(contents(await service.recall(limit=1_000)))


def writer(name, saves_per_opening, saves):
    command = [sys.executable, "-c", WRITER, name, str(saves_per_opening)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process.stdin.write("\n" * (saves - 1))
    process.stdin.flush()
    return process


@pytest.mark.parametrize("saves_per_opening", [1, 1_000], ids=["commands", "servers"])
async def test_several_writers_lose_nothing_even_if_one_is_killed(path, saves_per_opening):
    killed, *others = (writer(f"w{number}", saves_per_opening, 25) for number in range(4))
    acknowledged = {killed.stdout.readline().strip() for _ in range(10)}
    killed.kill()
    acknowledged.update(killed.communicate()[0].split())
    for process in others:
        saved = process.communicate()[0].split()
        assert (process.returncode, len(saved)) == (0, 25)
        acknowledged.update(saved)
    assert acknowledged <= await held()
    assert damage(path) is None


async def test_a_restore_is_refused_while_the_store_is_open_and_works_afterwards(path):
    async with MemoryService() as service:
        await service.remember("backed up")
        await back_up(path, backup := Path("backup.db"))
        await service.remember("second")
        with pytest.raises(InvalidInput, match="Close the clients"):
            await restore(path, backup)
        assert not list(path.parent.glob("*replaced*"))
        await service.remember("third")
    kept = await restore(path, backup)
    assert await held() == {"backed up"}
    await restore(path, kept)
    assert await held() == {"backed up", "second", "third"}


async def test_a_read_only_store_is_read_and_takes_writes_again_later(path):
    async with MemoryService() as service:
        await service.remember("before")
    path.chmod(0o400)
    assert await held() == {"before"}
    path.chmod(0o600)
    async with MemoryService() as service:
        await service.remember("after")
    assert await held() == {"before", "after"}
