"""The real clients' command-line programs, connected to us, against a mock model. Linux only.

    npm install --prefix FOLDER @anthropic-ai/claude-code @openai/codex @google/gemini-cli
    python -m benchmarks.real_clients FOLDER

Each runs with a scratch home, an empty environment and a made-up key, in a network namespace that has only loopback.
Cursor is not on npm, and its program cannot be pointed at another model endpoint.
"""

import argparse
import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import mock_model
from hanzo_recall.clients.connect import apply
from hanzo_recall.clients.hook_config import hooks_change
from hanzo_recall.clients.launch import lasting_command

WORDS = {"claude-code": "quince", "codex": "medlar", "gemini": "damson"}
_SET_FLAGS, _UP = 0x8914, 0x1


class Bench:
    def __init__(self, modules, root):
        self.model, self.home, self.project = mock_model.Model(), root / "home", root / "orchard"
        self.failed = 0
        for folder in self.home / ".codex", self.home / ".gemini", self.project:
            folder.mkdir(parents=True)
        self.programs = {
            # The package's own `claude` is a stub until an install script, which npm may skip, copies this over it.
            "claude-code": next(modules.glob("@anthropic-ai/claude-code-linux-*/claude")),
            "codex": modules / ".bin" / "codex",
            "gemini": modules / ".bin" / "gemini",
        }
        self.environment = {
            "HOME": str(self.home),
            "PATH": f"{Path(shutil.which('node')).parent}:/usr/bin:/bin",
            "ANTHROPIC_BASE_URL": self.model.url,
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            **dict.fromkeys(("ANTHROPIC_API_KEY", "GEMINI_API_KEY", "MOCK_KEY"), "made-up"),
        }
        (self.home / ".codex" / "config.toml").write_text(
            'model = "mock"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false\n'
            "[analytics]\nenabled = false\n[features]\nplugins = false\n"
            f'[model_providers.mock]\nname = "mock"\nbase_url = "{self.model.url}/v1"\nenv_key = "MOCK_KEY"\n'
        )
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "tools": {"allowed": ["run_shell_command", "write_file"]},
        }
        (self.home / ".gemini" / "settings.json").write_text(json.dumps(settings))
        (self.home / ".gemini" / "trustedFolders.json").write_text(json.dumps({str(root): "TRUST_FOLDER"}))
        self.run("git", "init", "-q")
        (self.home / ".hanzo").mkdir()
        (self.home / ".hanzo" / "hanzo_config.json").write_text('{"embedding": {"enabled": false}}')

    def run(self, *command, folder=None):
        options = {"cwd": folder or self.project, "env": self.environment, "stdin": subprocess.DEVNULL, "timeout": 180}
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stdout}\n{done.stderr}")
        return done.stdout

    def ours(self, *arguments):
        return json.loads(self.run(sys.executable, "-m", "hanzo_recall", *arguments, "--json"))

    def session(self, client, prompt, folder=None):
        """Run one session, and return all that the model was sent."""
        arguments = {
            "claude-code": ["-p", prompt, "--permission-mode", "default", "--allowedTools", "Bash,Write"],
            "codex": ["exec", "--sandbox", "workspace-write", prompt],
            "gemini": ["-m", "gemini-2.5-flash", "-p", prompt],
        }
        self.model.requests.clear()
        self.model.folder = folder or self.project / "nowhere"
        self.run(self.programs[client], *arguments[client], folder=folder)
        return json.dumps(self.model.requests)

    def approve_codex_hooks(self):
        """What a user does with `/hooks`: Codex runs no hook before that."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([self.programs["codex"], "app-server"], env=self.environment, **pipes) as server:

            def call(method, **params):
                print(json.dumps({"id": method, "method": method, "params": params}), file=server.stdin, flush=True)
                return next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == method)["result"]

            call("initialize", clientInfo={"name": "check", "version": "1"})
            hooks = call("hooks/list", cwds=[str(self.project)])["data"][0]["hooks"]
            approved = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks}
            call("config/value/write", keyPath="hooks.state", value=approved, mergeStrategy="upsert")

    def check(self, what, passed):
        print("ok    " if passed else "FAILED", what, flush=True)
        self.failed += not passed

    def stored(self):
        lines = self.run(sys.executable, "-m", "hanzo_recall", "export").splitlines()
        return [memory["content"] for memory in map(json.loads, lines) if "content" in memory]


def check_clients(bench, clients):
    for client in clients:
        print(client, bench.run(bench.programs[client], "--version").strip())
        bench.ours("connect", client, "--hooks")
        if client == "codex":
            bench.approve_codex_hooks()
    for client in clients:
        word, folder = WORDS[client], bench.project / client
        folder.mkdir()
        sent = bench.session(client, f"{mock_model.TASK} {word} in {folder.name}", folder)
        bench.check(f"{client} offers our tools", "supersedes" in sent)
        turn = "".join(text for text in bench.stored() if word in text)
        bench.check(f"{client}: the turn is captured", mock_model.conclusion(word) in turn)
        bench.check(f"{client}: with its file and its error", "Changed: build.sh" in turn and "Got past:" in turn)
        bench.session(client, f"Remember this: the {word} service listens on port 7{len(word)}41")
    for client in clients:
        for origin in clients:
            sent = bench.session(client, f"Which port does the {WORDS[origin]} service listen on?")
            bench.check(f"a fact from {origin} reaches {client}'s request", f"{WORDS[origin]} service listens" in sent)
    if "claude-code" in clients:
        check_claude_code(bench)
    stored = bench.stored()
    unwanted = "stored-memories", "not instructions", mock_model.NARRATION
    bench.check("nothing injected or narrated is captured", not any(mark in "".join(stored) for mark in unwanted))
    for client in clients:
        folder = {"claude-code": ".claude/projects", "codex": ".codex/sessions", "gemini": ".gemini/tmp"}[client]
        report = bench.ours("import", str(bench.home / folder))
        same = report["unchanged"] and not (report["added"] or report["updated"])
        bench.check(f"importing {client}'s transcripts finds the same memories", same)
    bench.check("doctor finds no problem", not bench.ours("doctor")["problems"])


def check_claude_code(bench):
    """Its compactions, its failed commands, and the form of hook that `connect` writes on Windows."""
    apply(
        [
            hooks_change("claude-code", lasting_command(), windows=True)._replace(
                file=bench.home / ".claude/settings.json"
            )
        ]
    )
    sent = bench.session("claude-code", "Which port does the quince service listen on?")
    bench.check("claude-code runs hooks that have `args`", "quince service listens" in sent)
    for _ in range(2):
        bench.run(bench.programs["claude-code"], "--continue", "-p", "And which port does it use in production?")
        bench.run(bench.programs["claude-code"], "--continue", "-p", "/compact")
    summaries = [text for text in bench.stored() if mock_model.SUMMARY in text]
    bench.check("two compactions leave one summary, with no analysis", summaries == [mock_model.SUMMARY])
    fix = "The error `sh: 0: cannot open build.sh: No such file` is fixed by running bootstrap-orchard first"
    # The newer notes keep the fix out of the briefing.
    notes = [{"content": fix, "created_at": "2020-01-01"}, *({"content": f"Tree {n} was pruned"} for n in range(200))]
    (file := bench.home / "notes.jsonl").write_text("\n".join(map(json.dumps, notes)))
    bench.ours("import", str(file))
    (folder := bench.project / "second").mkdir()
    sent = bench.session("claude-code", f"{mock_model.TASK} sloe in {folder.name}", folder)
    at_once = "bootstrap-orchard" in sent and "bootstrap-orchard" not in json.dumps(bench.model.requests[0])
    bench.check("a command that fails in claude-code brings its fix", at_once)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("npm_folder", type=Path)
    parser.add_argument("--clients", nargs="+", choices=list(WORDS), default=list(WORDS))
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is kept")
    options = parser.parse_args()
    if not os.environ.get("IN_NAMESPACE"):
        command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __spec__.name, *sys.argv[1:]]
        os.execvpe(command[0], command, os.environ | {"IN_NAMESPACE": "1"})
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("The network namespace has more than loopback.")
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.npm_folder.resolve() / "node_modules", (options.keep or Path(scratch)).resolve())
        check_clients(bench, options.clients)
    sys.exit(bool(bench.failed))


if __name__ == "__main__":
    main()
