"""What `connect` says and offers, what `doctor` shows, and the plugin beside them."""

import json
import os
import pty
import subprocess
import tomllib
from pathlib import Path

import pytest

from hanzo_recall.clients.events import EVENTS
from tests.clients.transcripts import Session
from tests.harness import COMMAND, agent, cli, cli_json
from tests.transfer.stored import everything, write


@pytest.mark.parametrize("client", EVENTS)
async def test_connect_offers_the_past_and_brings_it_to_each_project(service, client, tmp_path):
    for name in "apple", "pear":
        (tmp_path / name).mkdir()
        (session := Session(client, tmp_path / name, name)).turn(f"What is the {name} project for?", "For fruit.")
    outputs = {
        "claude-code": f"{'0' * 36}/tool-results/a.txt",
        "gemini": "../tool-outputs/a.txt",
        "cursor": "../../terminals/1.txt",
    }
    if client in outputs:
        write(session.file.parent / outputs[client], "The output of a tool")
    said = cli("connect", client, "--hooks").stdout
    assert "what you asked" in said
    assert f"connect {client} --import" in said
    assert await everything(service) == []
    assert "Imported 2 memories" in cli("connect", client, "--import").stdout
    assert sorted(memory["scope"][:12] for memory in await everything(service)) == ["project/appl", "project/pear"]


async def test_in_a_terminal_connect_asks(service, home):
    session = Session("claude-code")
    session.turn("What is the apple project for?", "For fruit.")
    write(session.file.parent / "memory" / "style.md", "Use tabs")
    write(home / ".claude" / "CLAUDE.md", "Answer in French")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    subprocess.run([*COMMAND, "connect", "claude-code"], stdin=terminal, stdout=terminal, stderr=terminal, check=True)
    assert b"Bring them in" in os.read(keyboard, 10_000)
    for end in keyboard, terminal:
        os.close(end)
    scopes = {memory["content"][-6:]: memory["scope"] for memory in await everything(service)}
    assert scopes["French"] == "global" != scopes["e tabs"] == scopes["fruit."]


def test_clients_that_withhold_variables_are_told_to_pass_ours(home):
    config = {
        "backend_configs": {"postgres": {"url": "postgresql://a:${DB_PASSWORD}@db/a"}},
        "embedding": {"api_key": "${KEY}"},
    }
    write(home / ".hanzo" / "hanzo_config.json", json.dumps(config))
    write(home / ".codex" / "config.toml", '[mcp_servers.hanzo-recall]\nenv_vars = ["MINE", "KEY"]\n')
    for client in "codex", "gemini":
        cli("connect", client)
    codex = tomllib.loads((home / ".codex" / "config.toml").read_text())["mcp_servers"]
    assert codex["hanzo-recall"]["env_vars"] == ["MINE", "KEY", "DB_PASSWORD"]
    gemini = json.loads((home / ".gemini" / "settings.json").read_text())["mcpServers"]
    assert gemini["hanzo-recall"]["env"] == {"DB_PASSWORD": "${DB_PASSWORD}", "KEY": "${KEY}"}


def test_doctor_shows_each_client_its_last_run_and_its_last_error(home):
    cli("connect", "gemini", "--hooks")
    cli("hook", "AfterAgent", "--client", "gemini", input="not JSON")
    cli("hook", "BeforeAgent", "--client", "gemini", input="{}")
    rows = {row["name"]: row for row in cli_json("doctor")["clients"]}
    assert [name for name, row in rows.items() if row["connected"]] == ["gemini"]
    assert (rows["gemini"]["last_run"]["event"], rows["gemini"]["last_error"]["event"]) == ("BeforeAgent", "AfterAgent")
    assert rows["gemini"]["last_error"]["message"] in cli("doctor").stdout
    write(home / ".cursor" / "mcp.json", json.dumps({"mcpServers": {"hanzo-recall": {"command": str(home / "gone")}}}))
    assert "connect cursor" in cli("doctor", check=False).stdout.partition("Problem")[2]


async def test_the_plugin_has_every_hook_and_steps_back_beside_connect():
    manifest = json.loads((Path(__file__).parents[2] / ".claude-plugin" / "plugin.json").read_text())
    assert list(manifest["hooks"]) == list(EVENTS["claude-code"])
    for event, [group] in manifest["hooks"].items():
        assert group["hooks"][0]["command"].endswith(f"hanzo-recall hook {event} --plugin; exit 0")
    async with agent("--plugin") as alone:
        await alone.call("remember", content="Use tabs")
    assert "Use tabs" in cli("hook", "SessionStart", "--plugin", input="{}").stdout
    cli("connect", "claude-code", "--hooks")
    assert cli("hook", "SessionStart", "--plugin", input="{}").stdout == ""
    async with agent("--plugin") as second:
        assert second.client.server_capabilities.tools is None
