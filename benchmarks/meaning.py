"""What search by meaning costs, and what its approximation loses.

    python -m benchmarks.meaning speed [--sizes 1000 10000 100000 1000000]
    python -m benchmarks.meaning accuracy --data locomo10.zip [--among 100000]
    python -m benchmarks.meaning fastembed --python VENV/bin/python

`--keep FOLDER` keeps the stores and vectors for the next run.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice, repeat
from pathlib import Path

import numpy as np
from mcp import Client, StdioServerParameters

from benchmarks import corpus, locomo
from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.backends.sqlite import vectors as sqlite_vectors
from hanzo_recall.embedding import hub
from hanzo_recall.embedding.onnx import DEFAULT_MODEL
from hanzo_recall.model import times
from hanzo_recall.model.packing import pack
from hanzo_recall.model.record import Filter, Vectors

CALLS = 200
# Embedding a million texts takes twenty minutes, so for timing, the memories past these get blends of their vectors.
REAL = 10_000


def settings(path):
    return {"backend_configs": {"sqlite": {"path": str(path)}}}


async def embedded(folder, count):
    """The model's identity, and the vectors of the first `count` memories."""
    async with MemoryService(PluginConfig(**settings(folder / "empty.db"))) as service:
        await service.meaning.catch_up()
        [(model, dims, _)] = await service.meaning.of_memories(["probe"])
        file = folder / f"{model}.int8"
        known = file.stat().st_size // dims if file.exists() else 0
        if known < count:
            more = await service.meaning.of_memories(list(islice(corpus.memories(count), known, None)))
            with file.open("ab") as stream:
                stream.writelines(each.data for each in more)
    return model, np.fromfile(file, np.int8).reshape(-1, dims)[:count]


def blends(model, real):
    yield from (Vectors(model, len(row), row.tobytes()) for row in real)
    rng = np.random.default_rng(0)
    while True:
        mixed = 2.0 * real + real[rng.permutation(len(real))]
        mixed = np.rint(mixed * 127 / np.linalg.norm(mixed, axis=1, keepdims=True)).astype(np.int8)
        yield from (Vectors(model, len(row), row.tobytes()) for row in mixed)


async def fill(path, count, vectors):
    """A store of the first `count` memories, a minute apart. It goes on where an earlier run stopped."""
    async with MemoryService(PluginConfig(**settings(path), embedding={"enabled": False})) as service:
        store, stored = await service.store(), (await service.status())["memories"]
        rows = islice(enumerate(zip(corpus.memories(count), vectors, strict=False)), stored, None)
        while stored < count and (batch := list(islice(rows, 10_000))):
            await store.write([record(at, *row) for at, row in batch])


def record(number, text, vectors):
    created_at = times.to_text((1_700_000_000 + 60 * number) * times.SECOND)
    return pack({"id": f"m{number}", "content": text, "scope": "global", "created_at": created_at}, vectors=vectors)


async def over_stdio(path, size):
    """Launch to first answer in seconds, the medians of remember and recall in ms, and peak MB."""
    home = Path(tempfile.mkdtemp(dir=path.parent))
    (home / "config.json").write_text(json.dumps(settings(path)))
    serve = [sys.executable, "-m", "hanzo_recall", "serve", "--config", str(home / "config.json")]
    launch = StdioServerParameters(
        command="sh",
        args=["-c", 'echo $$ > pid; exec "$@"', "sh", *serve],
        env={"HF_HOME": str(Path.home() / ".cache/huggingface"), **os.environ, "HOME": str(home)},
        cwd=home,
    )
    questions = corpus.questions(CALLS, among=size)
    began = time.perf_counter()
    async with Client(launch) as client:

        async def timed(tool, **arguments):
            start = time.perf_counter()
            result = await client.call_tool(tool, arguments)
            took = 1_000 * (time.perf_counter() - start)
            assert not result.is_error and "meaning is off" not in result.content[0].text, result.content[0].text
            return took

        await timed("recall", query=questions[-1])
        first = time.perf_counter() - began
        recall = [await timed("recall", query=text) for text in questions]
        remember = [await timed("remember", content=text) for text in corpus.memories(CALLS, seed=time.time_ns())]
        status = Path(f"/proc/{(home / 'pid').read_text().strip()}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    return f"{first:.2f} s | {statistics.median(remember):.1f} ms | {statistics.median(recall):.1f} ms | {peak:.0f}"


async def speed(folder, options):
    model, real = await embedded(folder, min(REAL, max(options.sizes)))
    print("| memories | launch to first answer | remember | recall | peak MB |\n|---|---|---|---|---|")
    for size in options.sizes:
        await fill(folder / f"{size}.db", size, blends(model, real))
        print(f"| {size:,} | {await over_stdio(folder / f'{size}.db', size)} |", flush=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        await fill(path := Path(scratch, "backlog.db"), 10_000, repeat(None))
        print(f"| 10,000, while they are being embedded | {await over_stdio(path, 10_000)} |")


async def accuracy(folder, options):
    model, real = await embedded(folder, options.among)
    talks = {name: locomo.load(options.data, name, options.half) for name in locomo.WORKLOADS}
    print("| workload | recall@10, exhaustive | as shipped | of the exact ten nearest, found |\n|---|---|---|---|")
    for workload, conversations in talks.items():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            await fill(path := Path(scratch, "store.db"), options.among, blends(model, real))
            async with MemoryService(PluginConfig(**settings(path))) as service:
                items = {}
                for talk in conversations:
                    for item in talk.memories:
                        arguments = {**item.arguments(), "thread": f"{talk.number}/{item.thread}", "scope": "global"}
                        items[talk.number, (await service.remember(**arguments))["id"]] = item
            asked = [(talk.number, question) for talk in conversations for question in talk.questions]
            runs = [await answers(path, asked, items, exact_bytes) for exact_bytes in (2**40, None)]
        (exact_recall, exact), (recall, found) = runs
        shared = statistics.mean(len(a & b) / len(a) for a, b in zip(exact, found, strict=True))
        print(f"| {workload} | {exact_recall:.3f} | {recall:.3f} | {shared:.3f} |", flush=True)


async def answers(path, asked, items, exact_bytes):
    """recall@10 of whole recalls, and the ten nearest by vector alone."""
    shipped = sqlite_vectors.EXACT_BYTES
    sqlite_vectors.EXACT_BYTES = exact_bytes or shipped
    scores, nearest = [], []
    async with MemoryService(PluginConfig(**settings(path))) as service:
        for number, question in asked:
            ids = [each["id"] for each in (await service.recall(question.text, whole=True))["memories"]]
            scores.append(question.recall([items[number, each] for each in ids if (number, each) in items]))
            [query] = await service.meaning.of_queries([question.text])
            nearest.append({hit.id for hit in await (await service.store()).nearest(query, Filter(), 10)})
    sqlite_vectors.EXACT_BYTES = shipped
    return statistics.mean(scores), nearest


ROUTES = {
    "direct": """
import asyncio
from hanzo_recall.embedding.onnx import OnnxEmbedder
embedder, run = OnnxEmbedder(folder), asyncio.new_event_loop().run_until_complete
run(embedder.start(print))
embed = lambda texts: run(embedder.embed(texts, query=False))
""",
    "fastembed": """
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
source, file = ModelSource(hf=name), "onnx/model_quantized.onnx"
TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, source, dim=384, model_file=file)
embedder = TextEmbedding(name, threads=1, specific_model_path=folder, local_files_only=True)
embed = lambda texts: list(embedder.embed(texts))
""",
}
MEASURE = """
import json, resource, sys, time
import asyncio, pydantic  # A server has these already.
name, folder, questions, memories = json.load(sys.stdin)
marks = [time.process_time()]
{route}
embed(["warm"]); marks.append(time.process_time())
for text in questions: embed([text])
marks.append(time.process_time())
embed(memories); marks.append(time.process_time())
start, one, many = (b - a for a, b in zip(marks, marks[1:]))
peak = int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) / 1024
print(f"{{start:.2f}} s | {{1000 * one / len(questions):.2f}} ms | {{len(memories) / many:.0f}} | {{peak:.0f}}")
"""


async def fastembed(folder, options):
    await embedded(folder, 1)
    given = [DEFAULT_MODEL, str(hub.cached(DEFAULT_MODEL, None).path), corpus.questions(500), [*corpus.memories(1_000)]]
    print("| route | import and load | a question | memories a second | peak MB |\n|---|---|---|---|---|")
    for route, python in ("direct", sys.executable), ("fastembed", options.python):
        command = [python, "-c", MEASURE.format(route=ROUTES[route])]
        row = subprocess.check_output(command, input=json.dumps(given), text=True)
        print(f"| {route} | {row.strip()} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", nargs="?", choices=["speed", "accuracy", "fastembed"], default="speed")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--data", help="LoCoMo's zip file or folder")
    parser.add_argument("--half", choices=list(locomo.HALVES), default="reported")
    parser.add_argument("--among", type=int, default=100_000)
    parser.add_argument("--python", help="an interpreter that has fastembed and pydantic")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        asyncio.run(globals()[options.what](folder, options))


if __name__ == "__main__":
    main()
