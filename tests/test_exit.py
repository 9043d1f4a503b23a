"""Servers end when they should, and leave the store's file whole."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import COMMAND, cli

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
SERVE = shlex.join([*COMMAND, "serve"])
# It passes its own input and output on, so they stay open when it is killed.
CLIENT = "import os, subprocess; subprocess.run(os.environ['LAUNCH'], shell=True)"


def ask(process, method, params):
    process.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + "\n")
    process.stdin.flush()
    return json.loads(process.stdout.readline())["result"]


def started(*command, **options):
    pipe = subprocess.PIPE
    return subprocess.Popen(command, **{"stdin": pipe, "stdout": pipe, "stderr": pipe, "text": True, **options})


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
@pytest.mark.parametrize("command", ["serve", "serve --http --port 0", "ui --no-open"])
def test_a_signal_closes_the_store(home, command, number):
    def as_in_a_terminal():
        signal.signal(number, signal.SIG_DFL)

    with started(*COMMAND, *command.split(), stderr=subprocess.STDOUT, preexec_fn=as_in_a_terminal) as server:
        if command == "serve":
            ask(server, "initialize", HELLO)
            ask(server, "tools/call", {"name": "remember", "arguments": {"content": "the last write"}})
        else:
            while not re.search("http://", server.stdout.readline() or pytest.fail("It did not start.")):
                pass
            cli("remember", "the last write")
        server.send_signal(number)
        assert server.wait(60) == 0, server.stdout.read()
    assert [file.name for file in (home / ".hanzo").glob("memory.db*")] == ["memory.db"]
    assert b"the last write" in Path(home / ".hanzo" / "memory.db").read_bytes()


@pytest.mark.parametrize("launch", [f"exec {SERVE}", f"{SERVE}; true"])
def test_the_server_ends_with_its_client_though_its_input_stays_open(launch):
    with started(sys.executable, "-c", CLIENT, env=os.environ | {"LAUNCH": launch}) as client:
        ask(client, "initialize", HELLO)
        client.kill()
        assert client.stdout.read() == ""  # This returns only once the server has closed its output.
        assert client.stderr.read() == ""


def test_the_server_ends_when_nobody_reads_its_output():
    with started(*COMMAND, "serve") as server:
        ask(server, "initialize", HELLO)
        server.stdout.close()
        assert server.wait(60) == 0
