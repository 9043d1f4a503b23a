"""The text of a PDF, page by page, from the process that pdf_worker.py describes."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.readers import pdf_worker
from hanzo_recall.transfer.readers.outline import Part
from hanzo_recall.transfer.readers.pdf_worker import Limits, Stopped
from hanzo_recall.transfer.sources import DOCUMENT_BYTES, MEDIA_BYTES, Source
from hanzo_recall.transfer.splitting import PART_CHARS, pieces

PAGES = 20_000
MEMORY_MB = 200
"""Beyond twice the file's size, since PDFium keeps what it has read."""
SECONDS, SECONDS_A_PAGE = 20, 0.05
"""Of CPU time."""

_LISTED_PAGES = 10
# PDFium leaves U+0002 or U+FFFE where it joined a word that was hyphenated across lines.
_NOT_TEXT = re.compile("[\x00-\x08\x0b-\x1f\xad\ufffe]")
_OCR = "Add a text layer with an OCR program such as OCRmyPDF, and import again."
_SIMPLIFY = "Split it, or print it to a new PDF, and import that."
_REASONS: dict[int, str] = {
    Stopped.DAMAGED: "is damaged, or is not a PDF. Save or download it again.",
    Stopped.ENCRYPTED: "is encrypted. Save a copy without the password, and import that.",
    Stopped.PAGES: f"has over {PAGES:,} pages, the limit for one PDF. Split it.",
    Stopped.TEXT: f"holds over {DOCUMENT_BYTES >> 20} MB of text, the limit for one PDF. Split it.",
    Stopped.MEMORY: f"takes over {MEMORY_MB} MB of memory to read, the limit for one PDF. {_SIMPLIFY}",
    Stopped.TIME: f"takes too long to read. {_SIMPLIFY}",
}


def parts_in(source: Source) -> Iterator[Part]:
    source.check_size(MEDIA_BYTES)
    pages = _pages(source)
    texts = [_NOT_TEXT.sub("", text).strip() for text, _ in pages]
    if not any(texts):
        raise InvalidInput(f"has no text, only pictures, as a scanned PDF does. {_OCR}")
    if scanned := [number for number, (_, is_picture) in enumerate(pages, 1) if is_picture]:
        listed = ", ".join(map(str, scanned[:_LISTED_PAGES])) + ", ..." * (len(scanned) > _LISTED_PAGES)
        source.notices.append(f"has pages that are scanned or only pictures ({listed}). {_OCR}")
    for page, text in enumerate(texts, 1):
        for piece in pieces(source.redacted(text), PART_CHARS):
            yield Part(0, (), piece, page=page)


def _pages(source: Source) -> list[tuple[str, bool]]:
    """The text of each page, and whether it is a picture."""
    # PDFium seeks all the time, which is slow in a zip.
    data = b"" if source.path else source.data(MEDIA_BYTES)
    size = source.path.stat().st_size if source.path else len(data)
    limits = Limits(PAGES, DOCUMENT_BYTES, (MEMORY_MB << 20) + 2 * size, SECONDS, SECONDS_A_PAGE)
    done = subprocess.run(
        # -P keeps the script's folder, which has an html.py, off the import path.
        [sys.executable, "-P", pdf_worker.__file__, json.dumps(limits), source.path or ""],
        input=data,
        capture_output=True,
        check=False,
        # An extra may be installed in a folder that only this process has added.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if done.returncode:
        crashed = f"crashed the PDF reader (status {done.returncode}). {_SIMPLIFY}"
        raise InvalidInput(_REASONS.get(done.returncode, crashed))
    return [tuple(json.loads(line)) for line in done.stdout.splitlines()]
