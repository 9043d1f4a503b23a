"""The package as users install it: outside the checkout, with no extras, gaining them as it runs."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.harness import Agent, contents
from tests.transfer.making import pdf
from tests.transfer.stored import write

ROOT = Path(__file__).parents[1]
UV = shutil.which(os.environ.get("UV", "uv"))

pytestmark = [pytest.mark.skipif(not UV, reason="needs uv on PATH"), pytest.mark.timeout(900)]


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


# Found before any test moves HOME, so that packages are not downloaded again.
CACHE = UV and run(UV, "cache", "dir").strip()


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", CACHE)
    monkeypatch.setenv("UV_PYTHON", sys.executable)
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    run(UV, "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT)
    return next((tmp_path / "dist").glob("*.whl"))


@pytest.fixture
def installed(wheel, tmp_path):
    run(UV, "venv", tmp_path / "venv")
    run(UV, "pip", "install", "--python", tmp_path / "venv", "--constraint", ROOT / "constraints.txt", wheel)
    return tmp_path / "venv" / "bin" / "hanzo-recall"


def test_the_default_install_is_small_and_its_memories_outlive_it(installed, wheel):
    venv = installed.parents[1]
    assert sum(file.stat().st_size for file in (venv / "lib").rglob("*") if file.suffix != ".pyc") < 70_000_000
    run(installed, "remember", "kept through a reinstall")
    refused = subprocess.run([installed, "enable", "lancedb"], capture_output=True, text=True, check=False)
    assert "hanzo-recall enable lancedb --install" in refused.stderr
    shutil.rmtree(venv)
    temporary = [UV, "tool", "run", "--isolated", "--from", wheel, "hanzo-recall"]
    entry = json.loads(run(*temporary, "connect", "cursor", "--print"))["mcpServers"]["hanzo-recall"]
    assert CACHE not in entry["command"]
    assert "kept through a reinstall" in run(
        entry["command"], *entry["args"][: entry["args"].index("serve")], "recall", "reinstall"
    )


def test_a_default_install_names_the_command_that_adds_documents_and_it_works(installed):
    write("in/note.txt", "A note")
    write("in/shop.pdf", pdf("Cover", "The kiln is fired on Mondays."))
    for path, status in ("in/shop.pdf", 1), ("in", 0):
        done = subprocess.run([installed, "import", path], capture_output=True, text=True, check=False)
        assert (done.returncode, "`hanzo-recall enable documents --install`" in done.stderr) == (status, True)
    assert "is installed" in run(installed, "enable", "documents", "--install")
    run(installed, "import", "in")
    assert "shop.pdf > page 2" in run(installed, "recall", "kiln")


async def test_a_default_install_gains_meaning_and_lancedb_in_one_connection(installed, home):
    pytest.importorskip("lancedb", reason="downloads 500 MB, so it runs only with --all-extras")
    (home / ".hanzo" / "hanzo_config.json").unlink()
    before = run(UV, "pip", "freeze", "--python", installed.parents[1])
    launch = StdioServerParameters(command=str(installed), args=["serve"], env=dict(os.environ))
    async with Client(launch) as client:
        agent = Agent(client)
        await agent.call("remember", content="He gets hives whenever he eats shrimp")
        assert contents(await agent.call("recall", query="seafood allergy")) == []
        for extra in "memory", "lancedb":
            await asyncio.to_thread(run, installed, "enable", extra, "--install")
        for _ in range(600):
            found = contents(await agent.call("recall", query="seafood allergy"))
            [lancedb] = [row for row in (await agent.call("backends"))["backends"] if row["name"] == "lancedb"]
            if found and lancedb.get("count") == 1:
                break
            await asyncio.sleep(0.2)
    assert found == ["He gets hives whenever he eats shrimp"]
    assert (lancedb["role"], lancedb["health"], lancedb["count"]) == ("mirror", "ok", 1)
    assert run(UV, "pip", "freeze", "--python", installed.parents[1]) == before
