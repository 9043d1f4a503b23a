"""A scripted model behind the Anthropic, OpenAI Responses and Gemini APIs, which records each request.

Asked to `TASK`, it runs a command that fails, writes a file, runs the command again and concludes with the word that
follows. To anything else it says `PLAIN_ANSWER`.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TASK = "Repair the build of"
COMMAND = "sh build.sh"
NARRATION = "Now let me try the build."
PLAIN_ANSWER = "Understood."
SUMMARY = "We talked about ports."


def conclusion(name):
    return f"The {name} build failed because build.sh was missing. I wrote it, and the {name} build now passes."


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests, self.folder = f"http://127.0.0.1:{self.server_port}", [], None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_step(self, messages, result_marker):
        """The text to say, and the tool to call: `shell`, `write` or none."""
        text = json.dumps(messages)
        if "<summary>" in json.dumps(messages[-1]):
            return f"<analysis>Let me think.</analysis>\n<summary>\n{SUMMARY}\n</summary>", None
        # Recalled memories quote earlier tasks, so only the one that names this folder counts.
        if not (task := re.search(rf"{TASK} (\w+) in {self.folder.name}\b", text)):
            return PLAIN_ANSWER, None
        steps = [(NARRATION, "shell"), (NARRATION, "write"), (NARRATION, "shell"), (conclusion(task[1]), None)]
        return steps[min(text.count(result_marker), 3)]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        if "streamGenerateContent" in self.path:
            events = self._gemini(request)
        elif "/responses" in self.path:
            events = self._openai(request)
        elif request.get("stream"):
            events = self._anthropic(request)
        else:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def _id(self, prefix):
        return f"{prefix}_{id(self):x}{len(self.server.requests)}"

    def _file(self):
        return {"file_path": str(self.server.folder / "build.sh"), "content": "echo built\n"}

    def _anthropic(self, request):
        text, tool = self.server.next_step(request["messages"], '"tool_result"')
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": self._id("msg"), "role": "assistant", "model": request["model"], "content": [], "usage": usage}
        yield {"type": "message_start", "message": message | {"type": "message"}}
        blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": text})]
        if tool:
            name, given = ("Bash", {"command": COMMAND}) if tool == "shell" else ("Write", self._file())
            call = {"type": "tool_use", "id": self._id("toolu"), "name": name, "input": {}}
            blocks.append((call, {"type": "input_json_delta", "partial_json": json.dumps(given)}))
        for index, (block, delta) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if tool else "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}

    def _openai(self, request):
        text, tool = self.server.next_step(request["input"], '_call_output"')
        content = [{"type": "output_text", "text": text}]
        items = [{"type": "message", "id": self._id("msg"), "role": "assistant", "content": content}]
        if tool:
            patch = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: build.sh\n+echo built\n*** End Patch\nEND"
            given = json.dumps({"cmd": COMMAND if tool == "shell" else patch})
            items.append(
                {"type": "function_call", "call_id": self._id("c"), "name": "exec_command", "arguments": given}
            )
        yield {"type": "response.created", "response": {"id": self._id("resp")}}
        for item in items:
            yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": self._id("resp")}}

    def _gemini(self, request):
        text, tool = self.server.next_step(request["contents"], '"functionResponse"')
        parts = [{"text": text}]
        if tool:
            name, given = (
                ("run_shell_command", {"command": COMMAND}) if tool == "shell" else ("write_file", self._file())
            )
            parts.append({"functionCall": {"name": name, "args": given}})
        yield {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}
