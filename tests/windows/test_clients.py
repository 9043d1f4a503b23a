"""A client's day, with the commands that `connect` wrote into its settings."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

from mcp import Client, StdioServerParameters

from hanzo_recall.clients.connect import CLIENTS
from hanzo_recall.clients.hook_config import hooks_file
from tests.clients.transcripts import Session
from tests.harness import Agent, cli, contents

RULE = "The staging database 数据库 listens on port 5433"


def run_hook(event, **given):
    [hook] = json.loads(hooks_file("claude-code").read_bytes())["hooks"][event][0]["hooks"]
    given = json.dumps({"cwd": str(Path.cwd()), "session_id": "s1", **given}, ensure_ascii=False).encode()
    done = subprocess.run([hook["command"], *hook["args"]], input=given, capture_output=True, check=True)
    assert done.stderr == b""
    return done.stdout.decode()


async def test_claude_codes_server_and_hooks_run_without_a_shell():
    cli("connect", "claude-code", "--hooks")
    entry = CLIENTS["claude-code"].entry()
    launch = StdioServerParameters(command=entry["command"], args=entry["args"], env=dict(os.environ))
    async with Client(launch) as client:
        await Agent(client).call("remember", content=RULE)
        assert RULE in run_hook("UserPromptSubmit", prompt="Which port does the staging 数据库 use?")
        (session := Session("claude-code")).turn("Why does the pear build fail?", "It lacked a module.")
        run_hook("Stop", transcript_path=str(session.file))
        [turn] = contents(await Agent(client).call("recall", query="pear build", kind="conversation"))
        assert "It lacked a module." in turn
    assert RULE in run_hook("SessionStart", session_id="s2")


def test_codex_gets_a_path_with_backslashes_and_our_variables(home):
    config = {"backend_configs": {"postgres": {"url": "postgresql://a:${DB_PASSWORD}@db/a"}}}
    (home / ".hanzo" / "hanzo_config.json").write_text(json.dumps(config))
    cli("connect", "codex")
    entry = tomllib.loads((home / ".codex" / "config.toml").read_text("utf-8"))["mcp_servers"]["hanzo-recall"]
    assert Path(entry["command"]).is_file()
    assert entry["env_vars"] == ["DB_PASSWORD"]
