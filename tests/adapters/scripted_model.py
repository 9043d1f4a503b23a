"""A model on loopback that speaks Anthropic's Messages API and OpenAI's Responses API.

It saves a fact with the tools that it is offered, reads it back, and answers with what the last tool returned.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FACT = "We deploy on Fridays"
_USAGE = {"input_tokens": 1, "output_tokens": 1}


def _messages(request):
    script = [
        {"command": "create", "path": "/memories/ops/deploys.md", "file_text": FACT},
        {"command": "view", "path": "/memories/ops/deploys.md"},
    ]
    # The SDK may send only the newest message of a thread.
    last = request["messages"][-1]["content"]
    step = 0 if isinstance(last, str) else int(last[0]["tool_use_id"].removeprefix("call_")) + 1
    assert step or request["tools"] == [{"type": "memory_20250818", "name": "memory"}]
    if calling := step < len(script):
        block = {"type": "tool_use", "id": f"call_{step}", "name": "memory", "input": script[step]}
    else:
        block = {"type": "text", "text": json.dumps(last)}
    reply = {"id": "1", "type": "message", "role": "assistant", "model": request["model"], "usage": _USAGE}
    return reply | {"content": [block], "stop_reason": "tool_use" if calling else "end_turn"}


def _responses(request):
    assert {"remember", "recall"} <= {tool["name"] for tool in request["tools"]}
    script = [("remember", {"content": FACT}), ("recall", {"query": "when do we deploy?"})]
    results = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
    if (step := len(results)) < len(script):
        name, arguments = script[step]
        item = {"type": "function_call", "call_id": f"call_{step}", "name": name, "arguments": json.dumps(arguments)}
    else:
        text = {"type": "output_text", "text": json.dumps(results[-1]), "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
    reply = {"id": "1", "object": "response", "created_at": 1, "model": request["model"], "status": "completed"}
    return reply | {"output": [item | {"id": f"item_{step}", "status": "completed"}]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps((_messages if self.path.startswith("/v1/messages") else _responses)(request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def scripted_model():
    """Yields the environment variables that point the SDKs to it, with their tracing off."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {
                "ANTHROPIC_BASE_URL": address,
                "ANTHROPIC_API_KEY": "unused",
                "OPENAI_BASE_URL": f"{address}/v1",
                "OPENAI_API_KEY": "unused",
                "OPENAI_AGENTS_DISABLE_TRACING": "1",
                "LANGSMITH_TRACING": "false",
                "FASTMCP_CHECK_FOR_UPDATES": "off",
            }
        finally:
            server.shutdown()
