"""Two instances of the shared server on one PostgreSQL, under load, while one is killed.

Clients call MCP tools as fast as they are answered, one `remember` to four `recall`s, and move to the other instance
when theirs dies. The same run against an empty server on the SDK shows what the transport alone allows.
It fails if a write that was acknowledged is missing afterwards.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import corpus
from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.access import tokens
from hanzo_recall.model.packing import unpack
from hanzo_recall.writing.adding import Draft, add
from tests.servers.postgres import postgres_server
from tests.web.harness import process

SCOPE = "team/all"
REVISION = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": REVISION, "io.modelcontextprotocol/clientCapabilities": {}}


class Connection:
    """Bare HTTP/1.1, since a full client would take more of the machine than the servers do."""

    def __init__(self, url, token):
        self.address, self.token, self.streams = urlsplit(url), token, None

    async def call(self, tool, arguments):
        self.streams = self.streams or await asyncio.open_connection(self.address.hostname, self.address.port)
        reader, writer = self.streams
        params = {"name": tool, "arguments": arguments, "_meta": META}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        writer.write(
            f"POST /mcp HTTP/1.1\r\nHost: {self.address.netloc}\r\nAuthorization: Bearer {self.token}\r\n"
            f"Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
            f"MCP-Protocol-Version: {REVISION}\r\nMcp-Method: tools/call\r\nMcp-Name: {tool}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        reply = json.loads(await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1])))
        if "result" not in reply or reply["result"].get("isError"):
            raise RuntimeError(reply)
        return json.loads(reply["result"]["content"][0]["text"])

    def close(self):
        if self.streams:
            self.streams[1].close()


class Load:
    def __init__(self, options, token):
        self.options, self.token = options, token
        self.questions = corpus.questions(2_000, among=options.memories)
        self.texts = corpus.memories(10**9, seed=1)
        self.answers, self.acknowledged, self.moved, self.errors = [], {}, 0, []

    async def run(self, instances):
        (doomed, first, _), (_, second, _) = instances
        self.start, self.turns = time.perf_counter(), count()
        asyncio.get_running_loop().call_later(self.options.seconds / 2, doomed.kill)
        await asyncio.gather(*(self.client([first, second][at % 2], second) for at in range(self.options.clients)))
        return self

    async def client(self, url, fallback):
        connection = Connection(url, self.token)
        while (began := time.perf_counter()) < self.start + self.options.seconds:
            if (turn := next(self.turns)) % 5:
                call = "recall", {"query": self.questions[turn % len(self.questions)]}
            else:
                call = "remember", {"content": next(self.texts), "scope": SCOPE}
            try:
                try:
                    reply = await connection.call(*call)
                except (OSError, asyncio.IncompleteReadError):
                    connection.close()
                    connection, self.moved = Connection(fallback, self.token), self.moved + 1
                    reply = await connection.call(*call)
            except RuntimeError as error:
                self.errors.append(error)
                continue
            self.answers.append((began - self.start, time.perf_counter() - began))
            if "id" in reply:
                self.acknowledged[reply["id"]] = call[1]["content"]
        connection.close()

    def rows(self, server):
        half = self.options.seconds / 2
        for phase, low in ("two instances", 0), ("after the kill", half):
            took = [seconds * 1_000 for at, seconds in self.answers if low <= at < low + half]
            p50, p99 = (statistics.quantiles(took, n=100)[at] for at in (49, 98))
            yield f"| {server} | {phase} | {len(took) / half:,.0f} | {p50:,.0f} | {p99:,.0f} |"


async def fill(config, size):
    async with MemoryService(PluginConfig(**config)) as service:
        store, texts = await service.store(), corpus.memories(size)
        while batch := list(islice(texts, 2_000)):
            await add(store, [Draft({"content": text, "scope": SCOPE}) for text in batch])
        return (await tokens.create(store, "load", write=[SCOPE]))[1]


async def lost(config, acknowledged):
    async with MemoryService(PluginConfig(**config)) as service:
        records = await (await service.store()).read(ids=list(acknowledged))
    return len(acknowledged.items() - {(record.id, unpack(record)["content"]) for record in records})


def measure(options, token, *arguments, **launch):
    with ExitStack() as stack:
        instances = [stack.enter_context(process(*arguments, **launch)) for _ in range(2)]
        return asyncio.run(Load(options, token).run(instances))


def serve_empty():
    """Its tools do nothing, and it checks no token."""
    import uvicorn
    from mcp import types
    from mcp.server import Server

    from hanzo_recall.web import serving

    async def call_tool(context, params):
        return types.CallToolResult(content=[types.TextContent(type="text", text="{}")])

    server = Server("empty", on_call_tool=call_tool)
    server.middleware.clear()
    app = server.streamable_http_app(json_response=True, stateless_http=True)
    listener = serving.listen("127.0.0.1", 0)
    print(serving.url_of(listener), flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    with postgres_server() as postgres, tempfile.TemporaryDirectory() as home:
        config = {
            "enabled_backends": ["postgres"],
            "backend_configs": {"postgres": {"url": postgres.url}},
            "embedding": {"enabled": False},
        }
        (file := Path(home, "config.json")).write_text(json.dumps(config))
        token = asyncio.run(fill(config, options.memories))
        ours = measure(
            options, token, "serve", "--http", "--port", 0, "--config", file, env={**os.environ, "HOME": home}, cwd=home
        )
        missing = asyncio.run(lost(config, ours.acknowledged))
    empty = measure(options, token, "-c", f"import {__spec__.name} as b; b.serve_empty()", command=[sys.executable])
    print("| Server | Phase | Requests a second | p50, ms | p99, ms |\n|---|---|---|---|---|")
    print(*ours.rows("hanzo-recall"), *empty.rows("empty SDK server"), sep="\n")
    print(
        f"\n{options.memories:,} memories, {options.clients} clients: {missing} of {len(ours.acknowledged):,}"
        f" acknowledged writes lost, {ours.moved} clients moved, {len(ours.errors)} errors."
    )
    if missing or ours.errors:
        sys.exit(f"Failed. {ours.errors[:1]}")


if __name__ == "__main__":
    main()
