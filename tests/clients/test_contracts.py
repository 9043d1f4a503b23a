"""Each client's hooks, run from the lines that `connect` writes."""

import json
import subprocess
import sys

import pytest

from hanzo_recall.clients import events
from hanzo_recall.clients.connect import CLIENTS
from hanzo_recall.clients.hook_config import hooked_events, hooks_change, hooks_file
from tests.harness import cli

RULE = "The staging database listens on port 5433"


def run_connected(client, event, **given):
    group = json.loads(hooks_file(client).read_text())["hooks"][event][0]
    line = group.get("hooks", [group])[0]["command"]
    return subprocess.run(line, shell=True, input=json.dumps(given), capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("client", "event"),
    [("codex", "SessionStart"), ("codex", "UserPromptSubmit"), ("gemini", "BeforeAgent"), ("cursor", "sessionStart")],
)
def test_context_comes_in_the_clients_format_from_the_folder_that_it_names(client, event, tmp_path, monkeypatch):
    (folder := tmp_path / "app").mkdir()
    cli("remember", RULE, cwd=folder)
    cli("connect", client, "--hooks")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(tmp_path / "work"))
    place = {"workspace_roots": [str(folder)], "cursor_version": "2"} if client == "cursor" else {"cwd": str(folder)}
    reply = json.loads(run_connected(client, event, prompt="Which port does the staging database use?", **place))
    if client == "cursor":
        assert RULE in reply["additional_context"]
    else:
        assert reply["hookSpecificOutput"]["hookEventName"] == event
        assert RULE in reply["hookSpecificOutput"]["additionalContext"]
    cli("connect", client, "--remove")
    assert json.loads(hooks_file(client).read_text())["hooks"] == {}


def test_a_failed_command_is_one_event_in_each_client():
    given = {"session_id": "s", "cwd": "/app", "tool_input": {"command": "make"}}
    claude = events.parse("claude-code", "PostToolUseFailure", given | {"error": "no rule"})
    cursor = events.parse("cursor", "postToolUseFailure", given | {"error_message": "no rule"})
    assert {(e.kind, e.session, e.command, e.text) for e in (claude, cursor)} == {
        ("failed_command", "s", "make", "no rule")
    }
    assert events.parse("claude-code", "PostToolUseFailure", given | {"is_interrupt": True}) is None
    reply = json.loads(events.render("claude-code", claude.name, "Run configure"))
    assert reply == {"hookSpecificOutput": {"hookEventName": claude.name, "additionalContext": "Run configure"}}


def test_claude_codes_hooks_are_silent_when_cursor_runs_them():
    cli("remember", RULE)
    assert cli("hook", "SessionStart", input='{"cursor_version": "2"}').stdout == ""


def test_a_broken_hook_lets_the_prompt_through():
    reply = cli("hook", "beforeSubmitPrompt", "--client=cursor", input="not JSON").stdout
    assert json.loads(reply) == {"continue": True}
    # As uv does when it cannot install us.
    failing = [sys.executable + "-gone", "hanzo-recall"]
    (file := hooks_file("codex")).parent.mkdir()
    file.write_text(hooks_change("codex", failing).rewrite(""))
    assert run_connected("codex", "UserPromptSubmit") == ""
    assert json.loads(hooks_change("codex", None).rewrite(file.read_text())) == {"hooks": {}}


@pytest.mark.parametrize("client", events.EVENTS)
def test_on_windows_hooks_need_no_posix_shell(client, monkeypatch):
    monkeypatch.setattr(sys, "executable", r"C:\Users\O'Hara & Co\python.exe")
    command = [sys.executable, "-P", "-m", "hanzo_recall"]
    text = hooks_change(client, command, windows=True).rewrite(hooks_change(client, command, windows=False).rewrite(""))
    event, [group] = next(iter(json.loads(text)["hooks"].items()))
    [hook] = group.get("hooks", [group])
    if client == "claude-code":
        assert [hook["command"], *hook["args"]] == [*command, "hook", event]
    else:
        assert (
            hook["command"]
            == rf"& 'C:\Users\O''Hara & Co\python.exe' -P -m hanzo_recall hook {event} --client {client}"
        )
    assert hooked_events(client, json.loads(text)) == list(events.EVENTS[client])
    assert json.loads(hooks_change(client, None).rewrite(text))["hooks"] == {}


def test_claude_desktop_from_the_msix_installer_gets_the_file_that_it_reads(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path))
    (package := tmp_path / "Packages" / "Claude_abc123").mkdir(parents=True)
    cli("connect", "claude-desktop")
    assert CLIENTS["claude-desktop"].file() == package / "LocalCache/Roaming/Claude/claude_desktop_config.json"
    assert "hanzo-recall" in json.loads(CLIENTS["claude-desktop"].file().read_text())["mcpServers"]
