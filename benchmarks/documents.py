"""How fast a folder of PDFs, Word files, pages and notebooks is imported, and whether questions find the right place.

python -m benchmarks.documents FOLDER --questions benchmarks/data/document_questions.jsonl

A question is a JSON line with `question`, the `file` that answers it, and the `place` there: "page 3", a heading, or
"" for anywhere. Those in benchmarks/data are model-written, for the files that docs/documents.md lists.
"""

import argparse
import asyncio
import json
import os
import shutil
import tempfile
from pathlib import Path

import pypdfium2

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.transfer.exporting import export_lines
from hanzo_recall.transfer.importing import import_path

FORMATS = {".pdf": "PDF", ".docx": "Word", ".html": "HTML", ".ipynb": "Notebook"}
PAGE_CHARS = 3_000
"""What counts as a page in a format that has none."""


def cpu_seconds() -> float:
    """With that of child processes, which read the PDFs."""
    return sum(os.times()[:4])


async def time_import(service: MemoryService, files: list[Path], scratch: Path, suffix: str) -> str:
    folder = scratch / FORMATS[suffix]
    folder.mkdir()
    for file in files:
        shutil.copy(file, folder)
    start = cpu_seconds()
    report = await import_path(service, folder, scope=folder.name)
    seconds = cpu_seconds() - start
    if suffix == ".pdf":
        unread = {Path(problem["file"]).name for problem in report["problems"]}
        pages = sum(len(pypdfium2.PdfDocument(file)) for file in files if file.name not in unread)
    else:
        lengths = [len(json.loads(line)["content"]) async for line in export_lines(service, scope=folder.name)]
        pages = max(round(sum(lengths) / PAGE_CHARS), 1)
    return f"| {folder.name} | {len(files) - report['failed']} | {pages:,} | {1000 * seconds / pages:.1f} |"


async def rank_of(service: MemoryService, asked: dict[str, str]) -> int:
    """Where the first result from the right place stands, or 0. Each result's first line names its place."""
    found = await service.recall(asked["question"], scope="*", limit=5)
    for rank, memory in enumerate(found["memories"], 1):
        file, *places = memory["content"].partition("\n")[0].split(" > ")
        if file == asked["file"] and (not asked["place"] or asked["place"] in places):
            return rank
    return 0


async def measure(folder: Path, questions: list[dict[str, str]], scratch: Path) -> None:
    config = PluginConfig(
        backend_configs={"sqlite": {"path": str(scratch / "memory.db")}}, embedding={"enabled": False}
    )
    async with MemoryService(config) as service:
        rows = {}
        for suffix in FORMATS:
            if files := sorted(folder.glob(f"*{suffix}")):
                rows[suffix] = await time_import(service, files, scratch, suffix)
        print("| Format | Files | Pages | CPU ms a page | Questions | Right place first | In the first 5 |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        for suffix, row in rows.items():
            ranks = [await rank_of(service, asked) for asked in questions if asked["file"].endswith(suffix)]
            print(f"{row} {len(ranks)} | {ranks.count(1)} | {sum(map(bool, ranks))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--questions", type=Path)
    options = parser.parse_args()
    lines = options.questions.read_text(encoding="utf-8").splitlines() if options.questions else []
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(options.folder, list(map(json.loads, lines)), Path(scratch)))


if __name__ == "__main__":
    main()
