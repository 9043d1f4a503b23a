"""Arguments and standard streams, in real processes."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.harness import COMMAND, cli, cli_json, contents

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def send(server, method, params):
    server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
    server.stdin.flush()


def test_arguments_arrive_as_typed(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    Path("a.txt").touch()
    text = "~/app reads ${PGPASSWORD}, $PGPASSWORD and %PGPASSWORD%"
    cli("remember", text, "--scope", "elsewhere", "--tags", "*.txt")
    [memory] = cli_json("recall", "--scope", "*")["memories"]
    assert (memory["content"], memory["tags"]) == (text, ["*.txt"])


async def test_piped_text_is_utf8(service):
    saved = cli_json("remember", "-", input="图书馆 café 🍐")["id"]
    assert contents(await service.recall("图书馆", scope="*")) == ["图书馆 café 🍐"]
    assert "图书馆 café 🍐" in cli("get", saved).stdout
    assert "図書館" in cli("get", "図書館", check=False).stderr


async def test_a_script_with_no_input_is_asked_nothing(service):
    await service.remember("old", scope="work")
    assert cli_json("forget", "--scope", "work", "--purge", stdin=subprocess.DEVNULL) == {"count": 1}


@pytest.mark.parametrize("command", ["recall", "export"])
async def test_a_command_ends_quietly_when_nobody_reads_its_output(service, command):
    await service.remember("a note")
    with subprocess.Popen([*COMMAND, command], **PIPES) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("closed", ["stdin", "stdout"])
def test_the_server_ends_cleanly_when_its_client_hangs_up(home, closed):
    with subprocess.Popen([*COMMAND, "serve"], **PIPES) as server:
        send(server, "initialize", HELLO)
        server.stdout.readline()
        if closed == "stdout":
            server.stdout.close()
        send(server, "tools/call", {"name": "remember", "arguments": {"content": "the last write"}})
        if closed == "stdin":
            server.stdout.readline()
            server.stdin.close()
        assert (server.stderr.read(), server.wait()) == (b"", 0)
    [store] = (home / ".hanzo").glob("memory.db*")
    assert b"the last write" in store.read_bytes()
