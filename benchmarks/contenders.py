"""The servers that the speed benchmark times: how each is filled, launched and called."""

import json
import os
import sys
import time
from contextlib import asynccontextmanager
from itertools import islice, repeat
from pathlib import Path

from mcp import Client, StdioServerParameters, stdio_client

from benchmarks import corpus, stores
from benchmarks.peers import PEERS
from benchmarks.quality import call


def environment(home):
    """For our own processes: a home of their own, with the user's downloaded models."""
    return {"HF_HOME": str(Path.home() / ".cache" / "huggingface"), **os.environ, "HOME": str(home)}


class Ours:
    def __init__(self, meaning):
        self.meaning = meaning

    async def fill(self, data, size, smaller):
        vectors = repeat(None)
        if self.meaning:
            vectors = stores.blends(*await stores.embedded(data.parent, min(size, stores.REAL)))
        await stores.fill(data / ".hanzo" / "memory.db", size, vectors)
        (data / ".hanzo" / "hanzo_config.json").write_text(json.dumps({"embedding": {"enabled": self.meaning}}))

    def launch(self, data):
        arguments = ["-m", "hanzo_recall", "serve"]
        return StdioServerParameters(command=sys.executable, args=arguments, env=environment(data), cwd=data)

    def store(self, text, name):
        return "remember", {"content": text}

    def search(self, query):
        return "recall", {"query": query}


class Empty:
    async def fill(self, data, size, smaller):
        pass

    def launch(self, data):
        script = str(Path(__file__).with_name("empty_server.py"))
        return StdioServerParameters(command=sys.executable, args=["-P", script], env=environment(data), cwd=data)

    def store(self, text, name):
        return self.search(text)

    def search(self, query):
        return "nothing", {"text": query}


class Theirs:
    def __init__(self, name, folder):
        self._peer, self._home = PEERS[name], folder.resolve() / name
        self.store = self._peer.store

    async def fill(self, data, size, smaller):
        """`data` starts as a copy of the store of `smaller` memories."""
        async with connected(self, data) as (client, _):
            for at, text in islice(enumerate(corpus.memories(size)), smaller, None):
                await call(client, *self.store(text, f"m{at}"))
        self._peer.finish_indexing(self._home, data)

    def launch(self, data):
        return self._peer.launch(self._home, data)

    def search(self, query):
        return self._peer.search(query, 10)


@asynccontextmanager
async def connected(contender, data):
    """A client of a new process, and a function that gives that process's peak memory in MB."""
    launch, pid = contender.launch(data), data / f"{time.time_ns()}.pid"
    noted = ["-c", 'echo $$ > "$0"; exec "$@"', str(pid), launch.command, *launch.args]

    def peak():
        status = Path(f"/proc/{pid.read_text().strip()}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    with (data / "stderr.log").open("w") as log:
        transport = stdio_client(launch.model_copy(update={"command": "sh", "args": noted}), errlog=log)
        async with Client(transport, mode="legacy", validate_tool_results=False) as client:
            yield client, peak
