"""One invented session in each client's format. The shapes follow files that the real clients wrote."""

import json
from pathlib import Path

from tests.harness import cli

ENDS = {"claude-code": "Stop", "codex": "Stop", "gemini": "AfterAgent", "cursor": "stop"}
NARRATION = "Now let me look at the build."
ERROR = "ModuleNotFoundError: No module named 'pears'"


class Session:
    def __init__(self, client, folder=None, name="s1"):
        self.client, self.folder, self.name, self.count = client, str(folder or Path.cwd()), name, 0
        slug = "".join(char if char.isalnum() else "-" for char in self.folder)
        self.file = Path.home() / {
            "claude-code": f".claude/projects/{slug}/{name}.jsonl",
            "codex": f".codex/sessions/2026/06/01/rollout-{name}.jsonl",
            "gemini": f".gemini/tmp/{Path(self.folder).name}/chats/session-{name}.jsonl",
            "cursor": f".cursor/projects/{slug[1:]}/agent-transcripts/{name}/{name}.jsonl",
        }[client]  # fmt: skip
        self.file.parent.mkdir(parents=True, exist_ok=True)
        if client == "codex":
            self.write(type="session_meta", payload={"id": name, "cwd": self.folder, "source": "cli"})
            self.user(f"<environment_context>\n  <cwd>{self.folder}</cwd>\n</environment_context>", shown=False)
        elif client == "gemini":
            (self.file.parent.parent / ".project_root").write_text(self.folder)
            self.write(sessionId=name, projectHash="0" * 64)
            self.user("<session_context>This is the Gemini CLI.</session_context>")

    def write(self, **line):
        self.count += 1
        at, line_id = (
            {"timestamp": f"2026-06-01T10:{self.count // 60 % 60:02}:{self.count % 60:02}.000Z"},
            f"{self.name}-{self.count}",
        )
        common = {
            "claude-code": at | {"uuid": line_id, "sessionId": self.name, "cwd": self.folder},
            "codex": at,
            "gemini": at | {"id": line_id},
        }
        with self.file.open("a") as file:
            print(json.dumps(common.get(self.client, {}) | line), file=file)

    def user(self, text, shown=True, **more):
        if self.client == "claude-code":
            self.write(type="user", message={"role": "user", "content": text}, **more)
        elif self.client == "codex":
            self._item(type="message", role="user", content=[{"type": "input_text", "text": text}])
            if shown:
                self.write(type="event_msg", payload={"type": "user_message", "message": text})
        elif self.client == "gemini":
            self.write(type="user", content=[{"text": text}])
        else:
            self.write(
                role="user", message={"content": [{"type": "text", "text": f"<user_query>\n{text}\n</user_query>"}]}
            )

    def agent(self, text):
        if self.client == "codex":
            self.write(type="event_msg", payload={"type": "agent_message", "message": text})
            self._item(type="message", role="assistant", content=[{"type": "output_text", "text": text}])
        elif self.client == "gemini":
            self.write(type="gemini", content=text)
        else:
            self._block({"type": "text", "text": text})

    def run(self, command, output, code=0):
        if self.client == "codex":
            self._call("exec_command", {"cmd": command}, f"Process exited with code {code}\nOutput:\n{output}")
        elif self.client == "gemini":
            self._call(
                "run_shell_command", {"command": command}, f"Output: {output}" + f"\nExit Code: {code}" * bool(code)
            )
        else:
            self._call("Bash", {"command": command}, f"Exit code {code}\n" * bool(code) + output, failed=bool(code))

    def edit(self, name):
        if self.client == "codex":
            self._call(
                "apply_patch", {"input": f"*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch"}, "Success."
            )
        else:
            self._call(
                "write_file" if self.client == "gemini" else "Write", {"file_path": f"{self.folder}/{name}"}, "ok"
            )

    def context(self, text):
        """What one of our hooks told the model."""
        if self.client == "claude-code":
            self.write(type="attachment", attachment={"type": "hook_success", "content": text})
        elif self.client == "codex":
            self._item(type="message", role="developer", content=[{"type": "input_text", "text": text}])
        elif self.client == "gemini":
            self.user(f"<hook_context>{text.replace('<', '&lt;').replace('>', '&gt;')}</hook_context>")

    def turn(self, prompt, answer):
        self.user(prompt)
        self.agent(answer)

    def repair(self):
        self.user("Why does the build of the orchard fail?")
        self.agent(NARRATION)
        self.run("make test", f"collecting\nTraceback (most recent call last):\n  File a.py\n{ERROR}", 1)
        self.edit("requirements.txt")
        self.run("make test", "a long list of passed tests")
        self.agent("The pears package was missing from the requirements.")

    def hook(self, event=None, **given):
        given = {"session_id": self.name, "cwd": self.folder, "transcript_path": str(self.file)} | given
        done = cli("hook", event or ENDS[self.client], "--client", self.client, input=json.dumps(given))
        assert not done.stderr
        return done.stdout

    def _item(self, **payload):
        self.write(type="response_item", payload=payload)

    def _block(self, block):
        self.write(**{"role" if self.client == "cursor" else "type": "assistant"}, message={"content": [block]})

    def _call(self, name, given, output, failed=False):
        call = f"call-{self.count}"
        if self.client == "codex":
            self._item(type="function_call", name=name, arguments=json.dumps(given), call_id=call)
            self._item(type="function_call_output", call_id=call, output=output)
        elif self.client == "gemini":
            result = [{"functionResponse": {"response": {"output": output}}}]
            calls = [{"id": call, "name": name, "args": given, "status": "success", "result": result}]
            self.write(type="gemini", content="", toolCalls=calls)
        else:
            self._block({"type": "tool_use", "id": call, "name": name, "input": given})
            if self.client == "claude-code":
                self.user([{"type": "tool_result", "tool_use_id": call, "content": output, "is_error": failed}])
