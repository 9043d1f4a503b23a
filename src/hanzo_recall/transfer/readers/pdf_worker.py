"""Reads one PDF, in a process of its own: a crafted file can make PDFium crash, hang or fill the memory.

pdf.py runs this file as a script, with the file's path or else its bytes on stdin. It prints a line of JSON for each
page, and its exit status says why it stopped. It imports nothing of ours, so that it starts quickly.
The PDFium in pypdfium2's wheels has no JavaScript engine, and is given no way to open a link.
"""

import ctypes
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from enum import IntEnum
from threading import Thread
from typing import NamedTuple

import psutil
import pypdfium2 as pdfium

_STAMP_CHARS = 20
"""A scan may have this much text, such as a page number."""
_POLL_SECONDS = 0.005


class Stopped(IntEnum):
    """Exit statuses that neither Python nor a crash gives."""

    DAMAGED = 10
    ENCRYPTED = 11
    PAGES = 12
    TEXT = 13
    MEMORY = 14
    TIME = 15


class Limits(NamedTuple):
    pages: int
    characters: int
    memory_bytes: int
    seconds: float
    seconds_a_page: float


class _Reader:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._pages_read = limits, 0

    def watch(self) -> None:
        """Runs in a thread, which goes on during a call to PDFium. Windows and macOS enforce no rlimit on memory."""
        process, limits = psutil.Process(), self._limits
        while True:
            if process.memory_info().rss > limits.memory_bytes:
                os._exit(Stopped.MEMORY)
            if time.process_time() > limits.seconds + self._pages_read * limits.seconds_a_page:
                os._exit(Stopped.TIME)
            time.sleep(_POLL_SECONDS)

    def print_pages(self, document: pdfium.PdfDocument) -> None:
        if len(document) > self._limits.pages:
            sys.exit(Stopped.PAGES)
        room = self._limits.characters
        document.init_forms()
        for page in document:
            with closing(page), closing(page.get_textpage()) as layer:
                fields = "\n".join(dict.fromkeys(_filled_fields(document, page)))
                if (room := room - layer.count_chars() - len(fields)) < 0:
                    sys.exit(Stopped.TEXT)
                text = f"{layer.get_text_range().strip()}\n\n{fields}".strip()
                pictures = page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])
                print(json.dumps([text, len(text) < _STAMP_CHARS and next(pictures, None) is not None]))
            self._pages_read += 1


def _filled_fields(document: pdfium.PdfDocument, page: pdfium.PdfPage) -> Iterator[str]:
    """`label: value` for each form field. What was typed into a form is not in the page's text."""
    raw, form = pdfium.raw, document.formenv
    for index in range(raw.FPDFPage_GetAnnotCount(page) if form else 0):
        field = raw.FPDFPage_GetAnnot(page, index)
        value = _string(raw.FPDFAnnot_GetFormFieldValue, form, field)
        if value not in ("", "Off"):
            label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, field)
            yield f"{label or _string(raw.FPDFAnnot_GetFormFieldName, form, field)}: {value}"
        raw.FPDFPage_CloseAnnot(field)


def _string(getter: Callable[..., int], *handles: object) -> str:
    """PDFium first gives a string's size in bytes, and then writes it to a buffer as UTF-16."""
    size = getter(*handles, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*handles, buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0").strip()


def main(limits: str, path: str) -> None:
    reader = _Reader(Limits(*json.loads(limits)))
    Thread(target=reader.watch, daemon=True).start()
    try:
        with closing(pdfium.PdfDocument(path or sys.stdin.buffer.read())) as document:
            reader.print_pages(document)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        sys.exit(Stopped.ENCRYPTED if locked else Stopped.DAMAGED)


if __name__ == "__main__":
    main(*sys.argv[1:])
