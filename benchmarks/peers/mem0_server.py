"""mem0 is a library, so this gives it the least of MCP that a benchmark needs. It runs in mem0's own venv."""

import json
import sys
from contextlib import redirect_stdout

USER = "bench"


def open_memory(folder):
    from mem0 import Memory

    model = {"model": "sentence-transformers/all-MiniLM-L6-v2", "embedding_dims": 384}
    vectors = {"path": f"{folder}/qdrant", "on_disk": True, "embedding_model_dims": 384}
    return Memory.from_config(
        {
            "embedder": {"provider": "fastembed", "config": model},
            "vector_store": {"provider": "qdrant", "config": vectors},
            "history_db_path": f"{folder}/history.db",
            # It wants an LLM client, though `infer=False` never calls it.
            "llm": {"provider": "openai", "config": {"api_key": "none"}},
        }
    )


def answer(memory, method, params):
    tools = {
        "add": lambda text: memory.add(text, user_id=USER, infer=False),
        "search": lambda query, limit: memory.search(query, top_k=limit, threshold=0.0, filters={"user_id": USER}),
    }
    match method:
        case "initialize":
            about = {"name": "mem0", "version": "0"}
            return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list":
            return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in tools]}
        case "tools/call":
            outcome = tools[params["name"]](**params["arguments"])
            return {"content": [{"type": "text", "text": json.dumps(outcome, default=str)}]}
    return None


def main():
    wire = sys.stdout
    with redirect_stdout(sys.stderr):
        memory = open_memory(sys.argv[1])
        for request in map(json.loads, sys.stdin):
            if "id" in request:
                result = answer(memory, request["method"], request.get("params"))
                body = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
                print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), file=wire, flush=True)
        memory.vector_store.client.close()


if __name__ == "__main__":
    main()
