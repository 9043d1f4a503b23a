"""Starts Hindsight on loopback, and passes tool calls to its HTTP API. It runs in Hindsight's own venv."""

import subprocess
import sys
import time
from pathlib import Path

import httpx
from stdio_tools import serve

PORT = 8888
BANK = "/v1/default/banks/bench"


def main():
    command = [Path(sys.executable).with_name("hindsight-api"), "--host", "127.0.0.1", "--port", str(PORT)]
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    http = httpx.Client(base_url=f"http://127.0.0.1:{PORT}", timeout=600)

    def post(path, body):
        return http.post(BANK + path, json=body).raise_for_status().json()

    def add(text, name, created_at=None):
        return post("/memories", {"items": [{"content": text, "document_id": name, "timestamp": created_at}]})

    def search(query, limit, today=None):
        results = post("/memories/recall", {"query": query, "query_timestamp": today and f"{today}T23:59:59Z"})[
            "results"
        ]
        return [{"name": each["document_id"]} for each in results[:limit]]

    try:
        while server.poll() is None:
            try:
                http.get("/health")
                break
            except httpx.ConnectError:
                time.sleep(0.2)
        serve("hindsight", {"add": add, "search": search})
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main()
