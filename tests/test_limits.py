"""Calls at the stated limits finish, and those past them are refused, within a cap on memory and processor time."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from hanzo_recall import MemoryService
from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import limits
from hanzo_recall.model.caller import Caller

resource = pytest.importorskip("resource")

AWKWARD = ["a", "a.", "aA", "a'", "_", "草", "a1-", "é\u0301", "1/2/", "may 1 "]
"""Repeated to a limit, each is the worst case for one of the patterns that read text."""


def filled(unit, size):
    return (unit * size)[:size]


async def texts(service):
    for unit in AWKWARD:
        await service.remember(filled(unit, limits.CONTENT_CHARS))
        query = filled(unit, limits.QUERY_CHARS)
        await service.recall(query, also=[query] * limits.PHRASINGS, limit=limits.RESULTS)


async def lists(service):
    ids = [(await service.remember(f"note {n}", metadata={"n": n}))["id"] for n in range(limits.LINKS + 1)]
    await service.update(ids[0], links=ids[1:], metadata={str(n): n for n in range(4_000)})
    assert len((await service.get(ids[0]))["links"]) == limits.LINKS
    scopes = ["global", *map(str, range(limits.SCOPES - 1))]
    found = await service.recall("note", scope=scopes, where={"n": {"in": [*range(1_000)]}}, limit=limits.RESULTS)
    assert len(found["memories"]) == 999
    with pytest.raises(LookupError):
        await service.forget([str(n) for n in range(limits.IDS)])
    with pytest.raises(InvalidInput, match="at most"):
        await service.forget([str(n) for n in range(limits.IDS + 1)])


async def history(service):
    for size, cause in (10, "earlier versions"), (limits.CONTENT_CHARS, "bytes"):
        saved = (await service.remember(f"first of {size}"))["id"]
        with pytest.raises(InvalidInput, match=cause):
            for n in range(limits.VERSIONS + 1):
                await service.update(saved, content=filled(f"{n} {'x' * 60} ", size))
        assert (await service.get(saved))["history"][0]["content"] == f"first of {size}"


async def nesting(service):
    for deep in "[" * 10**6, '{"a":' * 10**5, json.dumps({"a": [[]] * 10**6}):
        with pytest.raises(InvalidInput):
            await service.remember("x", metadata=deep)


@pytest.mark.parametrize("case", [texts, lists, history, nesting])
def test_under_a_cap(case):
    command = [sys.executable, "-m", "tests.test_limits", case.__name__]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


async def main():
    resource.setrlimit(resource.RLIMIT_DATA, (500 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    async with MemoryService(caller=Caller("global", ("global",), {})) as service:
        await globals()[sys.argv[1]](service)


if __name__ == "__main__":
    asyncio.run(main())
