"""How long one token waits on a shared server while another makes the heaviest calls allowed.

The first token calls MCP tools 50 times a second, one `remember` to four `recall`s, whether or not it has been
answered. Each time is counted from when the call was due. The other token repeats one heavy call without pause.
"""

import argparse
import asyncio
import json
import os
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from http.client import HTTPConnection
from itertools import count, islice
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import corpus
from benchmarks.backends import empty_store
from benchmarks.shared_server import SCOPE, Connection, fill
from benchmarks.tables import print_header, print_row
from hanzo_recall.model import limits
from tests.web.harness import Api, bearer, new_token, process

PER_SECOND = 50
ROUND = "ROUND"
"""Stands in a request for a new number each time, so that no save is a repeat."""


def heavy_calls(ids):
    """By name: the requests of one round, each a path, a body and the status that it must get."""
    sentences = corpus.memories(10**9, seed=2)

    def text(chars):
        return f"{ROUND} {' '.join(islice(sentences, chars // 90))}"[: chars - 20]

    def post(operation, status=200, **arguments):
        return f"/api/{operation}", json.dumps(arguments), status

    def many(memories, chars):
        return post("remember_many", memories=[{"content": text(chars)} for _ in range(memories)])

    longest = {
        "content": text(limits.CONTENT_CHARS),
        "tags": [f"tag{at}" for at in range(limits.TAGS)],
        "metadata": {f"field{at}": at for at in range(3_500)},
    }
    query, *also = (text(limits.QUERY_CHARS) for _ in range(1 + limits.PHRASINGS))
    return {
        "nothing": [],
        "export": [("/api/export", None, 200)],
        "`recall`, 11 phrasings of 250,000 characters": [post("recall", query=query, also=also)],
        "`recall`, results 9,001 to 10,000": [post("recall", query="the staging service", limit=1_000, cursor="n9000")],
        "`tidy`": [post("tidy", limit=10)],
        f"`forget` and `restore`, {len(ids):,} ids": [post("forget", ids=ids), post("restore", ids=ids)],
        "`remember`, the largest memory": [post("remember", **longest)],
        "`remember_many`, 4 MB in 1,000": [many(1_000, 4_100)],
        "`remember_many`, 4 MB in 41": [many(41, limits.CONTENT_CHARS)],
        "`recall`, 50 of those": [post("recall", query="the staging service", scope="private", limit=50)],
    }


def repeat(api, requests, seconds):
    """Returns how long each request took."""
    took, ends = [], time.perf_counter() + seconds
    with closing(HTTPConnection(urlsplit(api.url).netloc)) as connection:
        while time.perf_counter() < ends:
            time.sleep(0 if requests else seconds)
            for path, body, status in requests:
                began = time.perf_counter()
                sent = body and body.replace(ROUND, str(time.time_ns()))
                connection.request("POST" if body else "GET", path, sent, bearer(api.token))
                response = connection.getresponse()
                assert response.status == status, response.read()
                while response.read(2**20):
                    pass
                took.append(time.perf_counter() - began)
    return took


async def waits_during(work, api, questions, texts):
    """The milliseconds that each light call took, by tool, and what the work returned."""
    waits, idle = defaultdict(list), []

    async def call(due, tool, arguments):
        connection = idle.pop() if idle else Connection(api.url, api.token)
        await connection.call(tool, arguments)
        waits[tool].append(1_000 * (time.perf_counter() - due))
        idle.append(connection)

    async with asyncio.TaskGroup() as calls:
        working, start = calls.create_task(work), time.perf_counter()
        for turn in count():
            due = start + turn / PER_SECOND
            await asyncio.sleep(due - time.perf_counter())
            if working.done():
                break
            if turn % 5:
                calls.create_task(call(due, "recall", {"query": questions[turn % len(questions)]}))
            else:
                calls.create_task(call(due, "remember", {"content": next(texts)}))
    for connection in idle:
        connection.close()
    return waits, working.result()


def measure(options, light, heavy):
    questions, texts = corpus.questions(2_000, among=options.memories), corpus.memories(10**9, seed=1)
    for question in questions[:200]:
        light.call("recall", query=question)
    print_header("The other token's call", "It takes, s", "`recall` p50, ms", "p99", "`remember` p50, ms", "p99")
    for name, requests in heavy_calls(heavy.call("matching", scope=SCOPE)["ids"][:10_000]).items():
        if options.only in name:
            work = asyncio.to_thread(repeat, heavy, requests, options.seconds)
            waits, took = asyncio.run(waits_during(work, light, questions, texts))
            cuts = [statistics.quantiles(waits[tool], n=100, method="inclusive") for tool in ("recall", "remember")]
            figures = (f"{each[at]:,.0f}" for each in cuts for at in (49, 98))
            print_row(name, f"{statistics.median(took):.2f}" if took else "", *figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["sqlite", "postgres", "redis"], default="sqlite")
    parser.add_argument("--memories", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=8, help="for each heavy call, which may then finish")
    parser.add_argument("--only", default="", help="a part of a row's name")
    options = parser.parse_args()
    with empty_store(options.backend) as settings, tempfile.TemporaryDirectory() as home:
        config = {
            "enabled_backends": [options.backend],
            "backend_configs": {options.backend: settings},
            "embedding": {"enabled": False},
        }
        (file := Path(home, "config.json")).write_text(json.dumps(config))
        launch = {"env": {**os.environ, "HOME": home}, "cwd": home}
        heavy = asyncio.run(fill(config, options.memories))
        light = new_token("light", "--read", SCOPE, "--config", file, **launch)
        with process("serve", "--http", "--port", 0, "--config", file, **launch) as (_, url, _):
            measure(options, Api(url, light), Api(url, heavy))


if __name__ == "__main__":
    main()
