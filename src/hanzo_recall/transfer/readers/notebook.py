"""A Jupyter notebook: its Markdown, its code, and the start of each cell's text output."""

import re
from collections.abc import Iterator
from typing import Any

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.readers.outline import Part, parts_of
from hanzo_recall.transfer.readers.streaming import json_items
from hanzo_recall.transfer.reading import Problem
from hanzo_recall.transfer.sources import DOCUMENT_BYTES, Source

OUTPUT_CHARS = 1_000

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_INLINE_PICTURE = re.compile(r"data:image/[\w+.-]{1,20};base64,[A-Za-z0-9+/=]+")


def parts_in(source: Source) -> Iterator[Part]:
    texts, room = [], DOCUMENT_BYTES
    # One cell is in memory at a time, so pictures in the outputs do not add up.
    for record in json_items(source, "cells", noun="cell"):
        if isinstance(record, Problem):
            raise InvalidInput(f"{record.place} {record.reason}")
        texts.append(_markdown(source, record[1]))
        if (room := room - len(texts[-1])) < 0:
            raise InvalidInput(f"holds over {DOCUMENT_BYTES >> 20} MB of text, the limit for one notebook. Split it.")
    if not texts and '"cells"' not in source.head:
        raise InvalidInput("is not a notebook of format 4. Open it in Jupyter, and save it again.")
    return parts_of("\n\n".join(texts))


def _markdown(source: Source, cell: Any) -> str:
    text = source.redacted(_INLINE_PICTURE.sub("", _joined(cell.get("source"))))
    if cell["cell_type"] == "markdown":
        return text
    printed = "\n".join(filter(None, map(_output, cell.get("outputs") or ())))
    # Redacted before it is cut to size, since half a credential is not recognised.
    printed = source.redacted(_COLOUR.sub("", printed[: 20 * OUTPUT_CHARS]))
    cut = printed[:OUTPUT_CHARS] + " …" * (len(printed) > OUTPUT_CHARS)
    return "\n\n".join(_fenced(block, kind) for block, kind in ((text, ""), (cut, "output")) if block.strip())


def _output(output: dict[str, Any]) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    data = output.get("data") or {}
    # Beside a picture, the text is only a placeholder such as <Figure size 640x480>.
    is_picture = any(kind.startswith("image/") for kind in data)
    return "" if is_picture else _joined(output.get("text") or data.get("text/plain")).rstrip()


def _joined(lines: Any) -> str:
    return "".join(lines or ()).replace("\0", "").replace("\r\n", "\n")


def _fenced(text: str, kind: str) -> str:
    fence = max(re.findall("`{3,}", text), key=len, default="``") + "`"
    return f"{fence}{kind}\n{text.rstrip()}\n{fence}"
