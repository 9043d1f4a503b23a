import json
import subprocess
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from hanzo_recall.cli.main import cli
from hanzo_recall.clients import jsonc
from hanzo_recall.clients.connect import CLIENTS

JSON = """\ufeff{
\t// Kept: "a, comment" }
\t"theme": "dark // not a comment", /* block */
\t"SECTION": {
\t\t"other": {"command": "x"} // the other server
\t},
}
""".replace("\n", "\r\n")
TOML = '# Kept\nmodel = "x"\n\n[mcp_servers.other] # the other server\ncommand = "x"\n'


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch):
    for variable in "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "APPDATA":
        monkeypatch.delenv(variable, raising=False)


def connect(*arguments, code=0):
    result = CliRunner().invoke(cli, ["connect", *arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def parsed(file):
    return (tomllib if file.suffix == ".toml" else jsonc).loads(file.read_text("utf-8-sig"))


def holding(name, text):
    file = CLIENTS[name].file()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return file


@pytest.mark.parametrize("name", CLIENTS)
def test_add_repeat_and_remove_keep_the_rest(name):
    section = CLIENTS[name].section
    original = TOML if name == "codex" else JSON.replace("SECTION", section)
    file = holding(name, original)
    assert "hanzo_recall" in connect(name, "--print").stdout
    assert file.read_bytes() == original.encode()
    connect(name)
    connected = file.read_bytes()
    assert list(parsed(file)[section]) == ["other", "hanzo-recall"]
    assert "Nothing needed changing" in connect(name).stdout
    assert file.read_bytes() == connected
    connect(name, "--remove")
    assert file.read_bytes().rstrip() == original.encode().rstrip()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("cursor", text) for text in ('{"a": ', "[]", '{"mcpServers": []}', '{"mcpServers": {"hanzo-recall": 1}}')),
        *(("codex", text) for text in ("[mcp_servers", "mcp_servers = 1", "a = 1\na = 2")),
    ],
)
def test_a_file_that_makes_no_sense_is_left_alone(name, text):
    file = holding(name, text)
    assert str(file) in connect(name, code=1).output
    assert file.read_text() == text


async def test_the_command_works_from_any_folder_with_no_path(home, tmp_path):
    connect("codex")
    entry = parsed(CLIENTS["codex"].file())["mcp_servers"]["hanzo-recall"]
    (tmp_path / "json.py").write_text("raise SystemExit('a file in the project was imported')")
    async with Client(StdioServerParameters(**entry, env={"PATH": "", "HOME": str(home)}, cwd=tmp_path)) as client:
        assert not (await client.call_tool("remember", {"content": "connected"})).is_error


def test_hooks_go_beside_the_users_own(home):
    file = home / ".claude" / "settings.json"
    file.parent.mkdir()
    theirs = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "date"}]}]}, "model": "x"}
    file.write_text(json.dumps(theirs, indent=2))
    for _ in range(2):
        connect("claude-code", "--hooks")
    hooks = json.loads(file.read_text())["hooks"]
    assert {event: len(groups) for event, groups in hooks.items()} == {
        "SessionStart": 2,
        "UserPromptSubmit": 1,
        "PostCompact": 1,
    }
    for event, given_input in ("PostCompact", {"compact_summary": "We chose pears"}), ("SessionStart", {}):
        line = hooks[event][-1]["hooks"][0]["command"]
        done = subprocess.run(
            line, shell=True, input=json.dumps(given_input), capture_output=True, text=True, check=True
        )
    assert "We chose pears" in done.stdout
    connect("claude-code", "--remove")
    assert json.loads(file.read_text()) == theirs
    assert not Path(".claude").exists()


KEYS = st.sampled_from(["a", "b", "//", '"', "é"])
VALUES = st.recursive(
    st.integers() | st.text('/*",}\\a', max_size=4), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)
)
GAPS = st.sampled_from(["", " ", "\n  ", ' // note "x,}\n', "/* note\n] */"])


@st.composite
def documents(draw, depth=2):
    """An object, and a spelling of it with comments and stray commas."""
    value, parts = {}, []
    for key in draw(st.lists(KEYS, unique=True)):
        value[key], text = draw(documents(depth - 1)) if depth else (leaf := draw(VALUES), json.dumps(leaf))
        parts.append(f"{draw(GAPS)}{json.dumps(key)}: {text}{draw(GAPS)}")
    return value, "{" + ",".join(parts) + "," * (bool(parts) and draw(st.booleans())) + draw(GAPS) + "}"


@given(documents(1), KEYS, KEYS, st.none() | st.integers() | st.lists(VALUES, max_size=2))
def test_one_edit_changes_one_value_and_keeps_the_comments(document, outer, inner, new):
    value, text = document
    edited = jsonc.put(text, [outer, inner], new)
    if new is None:
        value.get(outer, {}).pop(inner, None)
    else:
        value.setdefault(outer, {})[inner] = new
    assert jsonc.loads(edited) == value
    assert edited.count("note") == text.count("note")
