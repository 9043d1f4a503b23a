"""How fast `import` and `export` are, and how much memory they take, as whole commands on the default store.

python -m benchmarks.transfer --memories 100000 --chat-mb 500
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
import zipfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks import corpus


def write_lines(file: Path, count: int) -> None:
    with file.open("w") as out:
        out.writelines(json.dumps({"content": text}) + "\n" for text in corpus.memories(count))


def write_notes(folder: Path, count: int) -> None:
    folder.mkdir()
    texts = corpus.memories(count * 10)
    for number in range(count):
        sections = "".join(f"## Part {at}\n\n{next(texts)}\n\n{next(texts)}\n\n" for at in range(5))
        (folder / f"{number}.md").write_text(f"---\ntags: [notes]\n---\n# Note {number}\n\nSee [[0]].\n\n{sections}")


def write_chats(file: Path, megabytes: int) -> None:
    """A ChatGPT export: conversations of 20 messages, with short questions and answers of about 1,500 characters."""
    texts = cycle(list(corpus.memories(100_003)))
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:  # noqa: SIM117
        with archive.open("conversations.json", "w", force_zip64=True) as out:
            size, moment = 0, 1_700_000_000.5
            while size < megabytes * 10**6:
                mapping, parent = {}, None
                for at in range(20):
                    key, moment = str(uuid.UUID(int=int(moment))), moment + 60
                    message = {
                        "id": key,
                        "author": {"role": "assistant" if at % 2 else "user", "name": None, "metadata": {}},
                        "create_time": moment,
                        "content": {"content_type": "text", "parts": [" ".join(islice(texts, 14 if at % 2 else 2))]},
                        "status": "finished_successfully",
                        "metadata": {},
                        "recipient": "all",
                    }
                    mapping[key], parent = {"id": key, "message": message, "parent": parent}, key
                chat = {"title": next(texts)[:40], "mapping": mapping, "current_node": parent, "id": parent}
                size += out.write((b"," if size else b"[") + json.dumps(chat).encode())
            out.write(b"]")


def measure(title: str, home: Path, *arguments: object) -> None:
    (home / ".hanzo").mkdir(parents=True, exist_ok=True)
    (home / ".hanzo" / "hanzo_config.json").write_text('{"embedding": {"enabled": false}}')
    command = [sys.executable, "-m", "hanzo_recall", "--json", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=home, env={**os.environ, "HOME": str(home)}) as child:
        reply = json.load(child.stdout)
        _, status, usage = os.wait4(child.pid, 0)
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    if status:
        raise SystemExit(f"{title} failed: {reply}")
    count = sum(reply.get(name, 0) for name in ("added", "unchanged", "count", "removed"))
    peak = usage.ru_maxrss / (10**6 if sys.platform == "darwin" else 10**6 / 1024)
    print(f"| {title} | {count:,} | {wall:.1f} | {cpu:.1f} | {count / wall:,.0f} | {peak:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=100_000)
    parser.add_argument("--notes", type=int, default=2_000)
    parser.add_argument("--chat-mb", type=int, default=500)
    sizes = parser.parse_args()
    print("| Command | Memories | Seconds | CPU seconds | Memories a second | Peak MB |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if sizes.memories:
            write_lines(folder / "lines.jsonl", sizes.memories)
            measure("Import JSON Lines", folder / "a", "import", folder / "lines.jsonl")
            measure("Import them again", folder / "a", "import", folder / "lines.jsonl")
            measure("Export", folder / "a", "export", folder / "backup.jsonl")
            measure("Import the export", folder / "b", "import", folder / "backup.jsonl")
            measure("Undo that", folder / "b", "import", "--undo")
        if sizes.notes:
            write_notes(folder / "notes", sizes.notes)
            measure(f"Import {sizes.notes:,} Markdown notes", folder / "c", "import", folder / "notes")
        if sizes.chat_mb:
            write_chats(folder / "chats.zip", sizes.chat_mb)
            measure(f"Import a ChatGPT export of {sizes.chat_mb} MB", folder / "d", "import", folder / "chats.zip")


if __name__ == "__main__":
    main()
