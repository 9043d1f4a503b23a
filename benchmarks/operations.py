"""Time every operation through Python, MCP, HTTP and the command line, as the store grows.

python -m benchmarks.operations [--sizes 1000 100000 1000000] [--backend sqlite]

The store spans three years. A tenth of it is one thread, a tenth is spread over 1,000 scopes, and 100 memories
are 50,000 characters long. Each has a tag and four metadata values, and 5% pass a comparison. Figures are medians in
ms, except for the import and the export.
"""

import argparse
import asyncio
import json
import os
import subprocess
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx2

from benchmarks import corpus
from benchmarks.backends import BACKENDS, empty_store
from benchmarks.tables import print_header, print_row
from hanzo_recall import MemoryService
from hanzo_recall.model import times
from tests.harness import COMMAND, agent, cli, cli_json
from tests.web.harness import bearer, http_server, new_token

SPAN = 3 * 365 * times.DAY
CALLS = {"Python": 30, "MCP": 30, "HTTP": 30, "command": 3}


def lines(size, start):
    long = " ".join(corpus.memories(600, seed=2))[:50_000]
    for at, text in enumerate(corpus.memories(size)):
        moment = start + at * SPAN // size
        memory = {"content": text, "scope": "global", "created_at": times.to_text(moment), "tags": [f"tag{at % 50}"]}
        memory["metadata"] = {"size": at % 100, "name": f"{at * 2654435761 % 2**32:08x}"}
        memory["metadata"] |= {"due": times.to_text(moment), "seen": moment // times.SECOND}
        if at % 10 == 1:
            memory["thread"] = "huge"
        elif at % 10 == 2:
            memory["scope"] = f"team/{at // 10 % 1_000}"
        elif at % (size // 100) == 3:
            memory["content"] += f" saga {long}"
        yield json.dumps(memory) + "\n"


def cases(size, start):
    """For each row: the interfaces that lack it, the operation, and its arguments at the nth call."""
    asked = corpus.questions(1_000, among=size)
    texts = list(corpus.memories(1_000, seed=3))
    middle, later = (times.to_text(start + SPAN // 2 + days * times.DAY) for days in (0, 30))
    recent = start + SPAN * 19 // 20
    prompt = " ".join(corpus.memories(80, seed=4))

    def recall(**options):
        return "", "recall", lambda n, ids: {"query": asked[n], **options}

    def browse(**options):
        return "", "recall", lambda n, ids: options

    return {
        "remember": ("", "remember", lambda n, ids: {"content": texts[n], "scope": "global"}),
        "remember in the huge thread": (
            *("", "remember"),
            lambda n, ids: {"content": texts[n], "scope": "global", "thread": "huge"},
        ),
        "recall": recall(),
        "recall, one tag": recall(tags="tag7"),
        "recall, `where` equals": recall(where={"size": 7}),
        "recall, `where` compares numbers": recall(where={"size": {"gte": 95}}),
        "recall, `where` compares text": recall(where={"name": {"gte": "f3333333"}}),
        "recall, `where` compares ISO times": recall(where={"due": {"gte": times.to_text(recent)}}),
        "recall, `where` compares epoch seconds": recall(where={"seen": {"gte": recent // times.SECOND}}),
        "recall, `where` compares, and none passes": recall(where={"size": {"gt": 100}}),
        "recall, one month": recall(since=middle, until=later),
        "recall, a date in the query": ("", "recall", lambda n, ids: {"query": f"{asked[n]} on {middle[:10]}"}),
        "recall, `as_of`": recall(as_of=middle),
        "recall, `as_of` and one tag": recall(as_of=middle, tags="tag7"),
        "recall, 1,000 scopes": recall(scope="team/*"),
        "recall, long memories": ("", "recall", lambda n, ids: {"query": f"saga {asked[n]}"}),
        "recall, a 9,000-character query": ("", "recall", lambda n, ids: {"query": f"{asked[n]} {prompt}"[:9_000]}),
        "browse": browse(),
        "browse, one small scope": browse(scope="team/7"),
        "browse, `as_of`": browse(as_of=middle),
        "get": ("", "get", lambda n, ids: {"id": ids[n]}),
        "update": ("", "update", lambda n, ids: {"id": ids[n], "content": f"Changed: {texts[n]}"}),
        "forget": ("", "forget", lambda n, ids: {"ids": [ids[n]]}),
        "restore": ("", "restore", lambda n, ids: {"ids": [ids[n]]}),
        "purge": ("MCP HTTP", "forget", lambda n, ids: {"ids": [ids[n]], "purge": True}),
        "status": ("MCP", "status", lambda n, ids: {}),
        "the page: scopes, tags and days": ("MCP command", "overview", lambda n, ids: {}),
        "the page: search": ("Python MCP command", "search", lambda n, ids: {"query": asked[n][:-4]}),
        "the page: activity": ("Python MCP command", "activity", lambda n, ids: {}),
    }


async def by_command(operation, **arguments):
    words = [arguments.pop(name) for name in ("id", "query") if name in arguments] + arguments.pop("ids", [])
    words += [arguments.pop("content")] if operation == "remember" else []
    for name, value in arguments.items():
        words += [f"--{name}"] if value is True else [f"--{name}", value if type(value) is str else json.dumps(value)]
    return cli_json(operation, *words)


async def interfaces(stack):
    service = await stack.enter_async_context(MemoryService())
    client = await stack.enter_async_context(agent())
    token = new_token("benchmark", "--write", "global", "--write", "team/*")
    http = httpx2.AsyncClient(base_url=stack.enter_context(http_server()), headers=bearer(token), trust_env=False)
    await stack.enter_async_context(http)

    async def by_http(operation, **arguments):
        return (await http.post(f"/api/{operation}", json=arguments, timeout=600)).raise_for_status().json()

    def by_python(operation, **arguments):
        return getattr(service, operation)(**arguments)

    return {"Python": by_python, "MCP": client.call, "HTTP": by_http, "command": by_command}


def seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


async def measure(size, only):
    """For each row, the figure through each interface."""
    start, table = times.now() - SPAN, defaultdict(dict)
    with Path("in.jsonl").open("w") as file:
        file.writelines(lines(size, start))
    for name, arguments in ("import", ["in.jsonl"]), ("export", ["out.jsonl"]):
        took = seconds(partial(subprocess.run, [*COMMAND, name, *arguments], check=True, capture_output=True))
        table[f"{name}, thousands a second"]["command"] = size / took / 1_000
    async with AsyncExitStack() as stack:
        calls = await interfaces(stack)
        newest = await calls["Python"]("recall", limit=sum(CALLS.values()), whole=True)
        ids = [memory["id"] for memory in newest["memories"]]
        for row, (lacking, operation, arguments) in cases(size, start).items():
            numbers = count()
            for interface, call in calls.items() if only in row else ():
                took = []
                while interface not in lacking and len(took) < CALLS[interface] and sum(took) < 5:
                    given, started = arguments(next(numbers), ids), time.perf_counter()
                    await call(operation, **given)
                    took.append(time.perf_counter() - started)
                table[row][interface] = 1_000 * median(took) if took else None
    for event in "SessionStart", "UserPromptSubmit":
        hook = partial(cli, "hook", event, input=json.dumps({"prompt": corpus.questions(1)[0]}))
        table[f"hook {event}"]["command"] = 1_000 * median(seconds(hook) for _ in range(5))
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_000, 100_000, 1_000_000])
    parser.add_argument("--backend", choices=BACKENDS, default="sqlite")
    parser.add_argument("--only", default="", help="time only the rows that have this text")
    options = parser.parse_args()
    tables = []
    for size in options.sizes:
        with TemporaryDirectory() as home, empty_store(options.backend) as settings:
            os.environ["HOME"] = home
            os.chdir(home)
            config = {"enabled_backends": [options.backend], "backend_configs": {options.backend: settings}}
            Path(".hanzo").mkdir()
            Path(".hanzo/hanzo_config.json").write_text(json.dumps(config | {"embedding": {"enabled": False}}))
            tables.append(asyncio.run(measure(size, options.only)))
    print_header(" / ".join(f"{size:,}" for size in options.sizes), *CALLS)
    for row in tables[0]:
        figures = [[table[row].get(interface) for table in tables] for interface in CALLS]
        print_row(row, *(" / ".join(f"{n:.{int(n < 10)}f}" for n in each if n) for each in figures))


if __name__ == "__main__":
    main()
