import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import pytest

import hanzo_recall
from hanzo_recall.model import limits
from tests.harness import COMMAND, agent, contents

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


class Wire:
    """A server spoken to in raw lines, for what the SDK's client would hide or never send."""

    def __init__(self):
        self.process = subprocess.Popen([*COMMAND, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ask("initialize", HELLO)
        self.send({"method": "notifications/initialized"})

    def send(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, method, params):
        self.send({"id": 1, "method": method, "params": params})
        return self.process.stdout.readline()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.rest = self.process.communicate(timeout=60)[0]


async def test_every_tool_and_a_restart():
    async with agent() as first:
        old = await first.call("remember", content="staging uses port 8081")
        new = await first.call("remember", content="staging uses port 8082", tags=["ops"])
        assert [each["id"] for each in new["similar"]] == [old["id"]]
        await first.call("remember", content="staging uses port 8082", supersedes=[old["id"]])
        await first.call("remember", content="a passing thought about ports", scope="session")
        assert len((await first.call("recall", query="port"))["memories"]) == 2
        await asyncio.gather(*(first.call("remember", content=f"parallel save {n}") for n in range(20)))
    async with agent() as second:
        assert contents(await second.call("recall", query="which port does staging use?")) == ["staging uses port 8082"]
        assert len((await second.call("recall", query="parallel", limit=50))["memories"]) == 20
        assert (await second.call("update", id=new["id"], pinned=True))["pinned"]
        history = (await second.call("get", id=new["id"]))["history"]
        assert "staging uses port 8081" in [version["content"] for version in history]
        assert await second.call("forget", ids=[new["id"]]) == {"count": 1}
        assert "restore" in await second.error("get", id=new["id"])
        assert await second.call("restore", ids=[new["id"]]) == {"count": 1}
        [sqlite] = [row for row in (await second.call("backends"))["backends"] if row["role"] == "primary"]
        assert (sqlite["name"], sqlite["health"], sqlite["count"]) == ("sqlite", "ok", 22)
        briefing = await second.client.read_resource("memory://briefing")
        assert "staging uses port 8082" in briefing.contents[0].text


async def test_two_servers_share_one_file():
    async def save(name):
        async with agent() as each:
            for n in range(50):
                await each.call("remember", content=f"note {n} from {name}")

    async with agent() as watcher:
        assert contents(await watcher.call("recall", query="note")) == []
        await asyncio.gather(save("left"), save("right"))
        assert len(set(contents(await watcher.call("recall", query="note", limit=200)))) == 100


async def test_loose_and_bad_arguments():
    async with agent() as client:
        for n, tags in enumerate([["a", "b"], "a,b", '["a", "b"]']):
            saved = await client.call("remember", content=f"tagged {n}", tags=tags, metadata='{"n": 1}', thread=None)
            memory = await client.call("get", id=saved["id"])
            assert (memory["tags"], memory["metadata"]) == (["a", "b"], {"n": 1})
        assert "content: is required" in await client.error("remember")
        assert "The valid ones are content" in await client.error("remember", text="misnamed")
        assert "purge is not an argument" in await client.error("forget", ids=[saved["id"]], purge=True)
        assert "The tools are" in await client.error("erase")


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [("hanzo_config.json", '{"enabled_backend": []}', "enabled_backend"), ("memory.db", "junk" * 99, "not a database")],
)
async def test_a_broken_setup_is_reported_by_the_tools_until_it_is_mended(home, file, text, cause):
    broken = home / ".hanzo" / file
    before = broken.read_text() if broken.exists() else ""
    broken.write_text(text)
    async with agent() as client:
        for tool, arguments in [("remember", {"content": "x"}), ("recall", {}), ("get", {"id": "x"})]:
            message = await client.error(tool, **arguments)
            assert cause in message
            assert str(broken) in message
        assert broken.read_text() == text
        broken.write_text(before)
        assert await client.call("remember", content="mended")


def test_the_tool_list_is_small_and_plain():
    with Wire() as wire:
        line = wire.ask("tools/list", {})
    assert len(line) <= 5400
    tools = {tool["name"]: tool for tool in json.loads(line)["result"]["tools"]}
    assert list(tools) == ["remember", "recall", "get", "update", "forget", "restore", "backends"]
    assert [name for name, tool in tools.items() if tool["annotations"]["readOnlyHint"]] == ["recall", "get"]
    assert tools["forget"]["annotations"]["destructiveHint"]
    assert b"anyOf" not in line
    assert b"$ref" not in line
    for tool in tools.values():
        for schema in tool["inputSchema"]["properties"].values():
            assert isinstance(schema["type"], str)
            assert schema["type"] != "array" or "type" in schema["items"]


def test_bad_messages_and_a_cancel_leave_the_server_running():
    with Wire() as wire:
        huge = {"name": "remember", "arguments": {"content": "x" * (2 * limits.MESSAGE_BYTES)}}
        assert b"Send less" in wire.ask("tools/call", huge)
        wire.send({"method": "notifications/cancelled", "params": {"requestId": 1}})
        wire.process.stdin.write(b"\xff not JSON\n")
        wire.send({"id": 2, "method": "tools/call", "params": {"name": "recall", "arguments": {}}})
        reply = next(reply for reply in map(json.loads, wire.process.stdout) if reply["id"] == 2)
    assert reply["result"]["content"][0]["text"] == '{"memories":[]}'
    assert wire.process.returncode == 0


def test_calls_that_are_piped_in_are_all_answered():
    with Wire() as wire:
        for n in range(20):
            wire.send(
                {"id": n, "method": "tools/call", "params": {"name": "remember", "arguments": {"content": str(n)}}}
            )
    assert sorted(reply["id"] for reply in map(json.loads, wire.rest.splitlines()) if "result" in reply) == [*range(20)]


def test_the_server_ends_when_its_client_hangs_up():
    wire = Wire()
    wire.process.stdout.close()
    wire.send({"id": 2, "method": "tools/call", "params": {"name": "remember", "arguments": {"content": "last"}}})
    assert wire.process.wait(60) == 0
    wire.process.stdin.close()


def test_a_plugin_that_prints_does_not_reach_the_wire(tiny_plugin, monkeypatch):
    monkeypatch.setenv("TINY_IS_RUDE", "1")
    with Wire() as wire:
        line = wire.ask("tools/call", {"name": "remember", "arguments": {"content": "quiet"}})
    assert json.loads(line)["result"]["isError"] is False
    assert wire.rest == b""


async def test_a_server_whose_files_were_replaced_says_to_restart(tmp_path, monkeypatch):
    installed = shutil.copytree(Path(hanzo_recall.__file__).parent, tmp_path / "site" / "hanzo_recall")
    monkeypatch.setenv("PYTHONPATH", str(installed.parent))
    async with agent() as client:
        await client.call("remember", content="Saved before the upgrade")
        (installed / "routing" / "report.py").unlink()
        assert "Restart the client" in await client.error("backends")
