"""mem0 is a library, so this offers it as two MCP tools. It runs in mem0's own venv."""

import sys
from contextlib import redirect_stdout

from stdio_tools import serve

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


def main():
    with redirect_stdout(sys.stderr):
        memory = open_memory(sys.argv[1])
        tools = {
            "add": lambda text: memory.add(text, user_id=USER, infer=False),
            "search": lambda query, limit: memory.search(query, top_k=limit, threshold=0.0, filters={"user_id": USER}),
        }
        serve("mem0", tools)
        memory.vector_store.client.close()


if __name__ == "__main__":
    main()
