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
from hanzo_recall.clients import jsonc, toml
from hanzo_recall.clients.connect import CLIENTS, server_change

JSON = """\ufeff{
\t// Kept: "a, comment" }
\t"theme": "dark // not a comment", /* block */
\t"SECTION": {
\t\t"other": {"command": "x"} // the other server
\t},
}
""".replace("\n", "\r\n")
TOML = '# Kept\nmodel = "x"\n\n[mcp_servers.other] # the other server\ncommand = "x"\n'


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
        "PostToolUseFailure": 1,
        "Stop": 1,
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


def test_a_setting_after_dotted_keys_stays_where_it_is():
    original = 'mcp_servers.docs.command = "x"\nsandbox_mode = "read-only"\n'
    file = holding("codex", original)
    connect("codex")
    assert parsed(file)["sandbox_mode"] == "read-only"
    assert list(parsed(file)["mcp_servers"]["hanzo-recall"]) == ["command", "args"]
    connect("codex", "--remove")
    assert file.read_text().rstrip() == original.rstrip()


@pytest.mark.parametrize(("name", "options"), [("codex", []), ("cursor", []), ("claude-code", ["--hooks"])])
def test_an_edit_that_would_change_another_setting_is_refused(name, options, monkeypatch):
    syntax, text = (toml, 'model = "kept"\n') if name == "codex" else (jsonc, '{"model": "kept"}')
    file = Path.home() / ".claude" / "settings.json" if options else CLIENTS[name].file()
    file.parent.mkdir()
    file.write_text(text)
    put = syntax.put
    monkeypatch.setattr(syntax, "put", lambda *arguments: put(*arguments).replace("kept", "lost"))
    assert "another setting" in connect(name, *options, code=1).output
    assert file.read_text() == text


def test_a_hook_of_the_users_that_calls_ours_is_kept(home):
    theirs = {"hooks": {"SessionStart": [{}, {"hooks": [{"command": "date && hanzo-recall hook SessionStart"}]}]}}
    (file := home / ".claude" / "settings.json").parent.mkdir()
    file.write_text(json.dumps(theirs))
    connect("claude-code", "--remove")
    assert json.loads(file.read_text()) == theirs


@st.composite
def toml_files(draw):
    """Servers in each of TOML's spellings, ours perhaps among them, between other settings and comments."""
    top = ['sandbox_mode = "read-only"', "ratio = nan", "# note", 'text = """\n[mcp_servers.fake]\n# text\n"""']
    tables = ["[profiles.a]\nmodel = 1", "[[skills]]\npath = 1"]
    names = draw(st.lists(st.sampled_from(["docs", '"a.b"', "hanzo-recall"]), unique=True))
    inline = [f'{name} = {{command = "x"}}' for name in names]
    match draw(st.sampled_from(["dotted", "inline", "one table", "tables"])):
        case "dotted":
            top += [f'mcp_servers.{name}.{key} = "x"' for name in names for key in ("command", "cwd")]
        case "inline":
            top.append(f"mcp_servers = {{{', '.join(inline)}}}")
        case "one table":
            tables.append("\n".join(["[mcp_servers]", *inline]))
        case "tables":
            tables += [f'[mcp_servers.{name}]\ncommand = "x"' for name in names]
            tables += [f'[mcp_servers.{name}.env]\nA = "1"' for name in names if draw(st.booleans())]
    tables = [draw(st.sampled_from(["", "\n", "\n# note\n"])) + table for table in draw(st.permutations(tables))]
    text = "\n".join([*draw(st.permutations(top)), *tables]) + draw(st.sampled_from(["", "\n"]))
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@given(toml_files())
def test_any_toml_file_keeps_everything_but_our_entry(text):
    def split(text):
        settings = toml.loads(text)
        servers = settings.pop("mcp_servers", {})
        return servers.pop("hanzo-recall", {}), (settings, servers, text.count("# note"))

    ours, rest = split(text)
    connected = server_change(CLIENTS["codex"], ["run", "serve"]).rewrite(text)
    assert split(connected) == (ours | {"command": "run", "args": ["serve"]}, rest)
    assert split(server_change(CLIENTS["codex"], None).rewrite(connected)) == ({}, rest)
