"""What approximate vector search loses, and ONNX Runtime beside fastembed.

    python -m benchmarks.meaning accuracy --data locomo10.zip [--among 100000]
    python -m benchmarks.meaning fastembed --python VENV/bin/python

`--keep FOLDER` keeps the vectors for the next run.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import corpus, locomo
from benchmarks.stores import blends, embedded, fill, settings
from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.backends.sqlite import vectors as sqlite_vectors
from hanzo_recall.embedding import hub
from hanzo_recall.embedding.onnx import DEFAULT_MODEL
from hanzo_recall.model.record import Filter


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
    parser.add_argument("what", choices=["accuracy", "fastembed"])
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
