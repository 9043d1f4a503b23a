"""Results are what their declared types say, at run time and for a user's type checker."""

import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from hanzo_recall import MemoryService


async def test_every_field_of_a_result_is_declared(service):
    async def call(name, *values, **named):
        result = await getattr(service, name)(*values, **named)
        declared = getattr(MemoryService, name).__annotations__["return"]
        TypeAdapter(declared).validate_python(result, strict=True, extra="forbid")
        return result

    fields = {"tags": ["a"], "metadata": {"n": 1}, "thread": "t", "expires_at": "2999-01-01", "pinned": True}
    old = (await call("remember", "Staging runs on port 5433", key="port", kind="note", **fields))["id"]
    sibling = (await call("remember", "Staging runs on port 6543"))["id"]
    await call("recall", "staging port 5433", explain=True)
    new = (await call("remember", "hay " * 300 + "staging port 7", supersedes=[old]))["id"]
    await call("remember_many", [{"content": "twice"}, {"content": "twice"}])
    await call("update", new, content="hay " * 300 + "staging port 8", scope="global", links=[sibling], **fields)
    await call("update", new, tags=[], links=[], kind="document", created_at="2020-01-01")
    await call("update", new, links=[sibling])
    for memory_id in old, new, sibling:
        await call("get", memory_id, limit=2)
    await call("recall", "staging port", explain=True)
    await call("recall", limit=1)
    await call("forget", [sibling])
    await call("recall", forgotten=True)
    await call("restore", [sibling])
    await call("move", "global", "other", dry_run=True)
    await call("clear", "*", dry_run=True)
    for name in "backends", "overview", "status", "migrate":
        await call(name)


def test_a_users_type_checker_knows_arguments_and_results(tmp_path):
    pytest.importorskip("mypy", reason="install the `lint` dependency group")
    program = tmp_path / "program.py"
    program.write_text(
        "from hanzo_recall import MemoryService, SyncMemoryService\n"
        "def blocking(memory: SyncMemoryService) -> str:\n"
        "    memory.remember('x', pinned='yes')\n"
        "    memory.get('x')['contnet']\n"
        "    return memory.recall('x', limit=3)['memories'][0]['content']\n"
        "async def awaiting(memory: MemoryService) -> str:\n"
        "    return (await memory.forget(['x']))['count']\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(program)]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)
    errors = [line.partition("program.py:")[2].split(":")[0] for line in done.stdout.splitlines() if ": error:" in line]
    assert errors == ["3", "4", "7"], done.stdout + done.stderr
