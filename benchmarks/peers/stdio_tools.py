"""The least of MCP that a benchmark needs, for peers that are no MCP servers. It runs in the peer's own venv."""

import json
import sys


def serve(name, tools):
    """Answer requests from stdin until it closes. `tools` maps names to functions that return JSON data."""
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = _answer(name, tools, request["method"], request.get("params"))
            body = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), file=sys.__stdout__, flush=True)


def _answer(name, tools, method, params):
    match method:
        case "initialize":
            about = {"name": name, "version": "0"}
            return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list":
            return {"tools": [{"name": each, "inputSchema": {"type": "object"}} for each in tools]}
        case "tools/call":
            outcome = tools[params["name"]](**params["arguments"])
            return {"content": [{"type": "text", "text": json.dumps(outcome, default=str)}]}
    return None
