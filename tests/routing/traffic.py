"""Real servers that write without pause while the primary moves, and a record of what they were promised."""

import asyncio
import json
import random
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from tests.harness import agent, cli, cli_json

PAUSING = Path(__file__).with_name("pausing.py")


def configure(**settings):
    """Replace the user's config file, as a hand edit would."""
    file = Path.home() / ".hanzo" / "hanzo_config.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.with_suffix(".new").write_text(json.dumps({"embedding": {"enabled": False}, **settings}))
    file.with_suffix(".new").replace(file)
    return file


def exported():
    lines = [json.loads(line) for line in cli("export").stdout.splitlines()]
    assert len({line["id"] for line in lines}) == len(lines)
    return {line["id"]: line for line in lines}


def primary():
    [name] = [row["name"] for row in cli_json("backends")["backends"] if row["role"] == "primary"]
    return name


class Traffic:
    def __init__(self):
        self.promised, self.forgotten = {}, set()
        self.errors, self.seconds = [], []
        self.writing = True

    async def write(self, server, seed):
        rng, own = random.Random(seed), []
        while self.writing:
            choice, mark = rng.random(), f"{seed}-{rng.getrandbits(48):x}"
            if choice < 0.7 or not own:
                fields = {
                    "content": f"Note {mark}: the ferry leaves pier {rng.randrange(99)} 渡轮",
                    "scope": rng.choice(["global", "web-app_2"]),
                    "tags": ["ferry", mark],
                    "metadata": {"size": rng.random(), "nested": {"list": [1, None, "two"]}},
                    "thread": f"thread {seed}",
                    "created_at": f"2026-03-05T01:30:{rng.randrange(60):02}+00:00",
                    "expires_at": "2099-01-01T00:00:00+00:00",
                    "pinned": True,
                }
                own.append((await self._call(server, "remember", **fields))["id"])
                self.promised[own[-1]] = fields
            elif choice < 0.85:
                after = await self._call(server, "update", id=(chosen := rng.choice(own)), content=f"Edit {mark}")
                self.promised[chosen] |= {"content": f"Edit {mark}", "updated_at": after["updated_at"]}
            elif choice < 0.9:
                self.forgotten.add(chosen := own.pop(rng.randrange(len(own))))
                await self._call(server, "forget", ids=[chosen])
            else:
                # The newest memory of either server: a read that lagged behind a switch would miss it.
                newest = next(reversed(self.promised))
                found = await self._call(server, "recall", tags=self.promised[newest]["tags"], scope="*")
                assert newest in [each["id"] for each in found["memories"]] or newest in self.forgotten

    def check(self, before=None):
        """The export holds what was there before and what was acknowledged, in every field, and nothing else."""
        found, before = exported(), before or {}
        assert found.keys() == before.keys() | self.promised.keys()
        assert {key: found[key] for key in before} == before
        for key, fields in self.promised.items():
            assert {name: found[key].get(name) for name in fields} == fields
            assert ("forgotten_at" in found[key]) == (key in self.forgotten)

    async def _call(self, server, tool, **arguments):
        """A call that fails is noted, and repeated until it is acknowledged."""
        while True:
            began = time.perf_counter()
            result = await server.client.call_tool(tool, arguments)
            self.seconds.append(time.perf_counter() - began)
            if not result.is_error:
                return json.loads(result.content[0].text)
            self.errors.append(result.content[0].text)
            await asyncio.sleep(0.05)


@asynccontextmanager
async def traffic(seed=0):
    flow = Traffic()
    async with AsyncExitStack() as stack:
        servers = [await stack.enter_async_context(agent()) for _ in range(2)]
        for server in servers:
            await server.call("recall")
        async with asyncio.TaskGroup() as group:
            for at, server in enumerate(servers):
                group.create_task(flow.write(server, 2 * seed + at))
            yield flow
            flow.writing = False


async def use(name):
    await asyncio.to_thread(cli, "use", name)


def struck_use(name, step, server=None):
    """Run `use`, and at a step kill it, or else this server. False if it ended before that step."""
    command = [sys.executable, PAUSING, str(step), "use", name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:
        struck = process.stdout.readline() == "paused\n"
        if struck:
            (server or process).kill()
        process.communicate("\n")
    if struck and server:
        server.start()
    return struck
