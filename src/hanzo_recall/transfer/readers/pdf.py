"""The text of a PDF, page by page. PDFium is given no form environment, so it runs no script and opens no link."""

import re
from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.readers.outline import Part
from hanzo_recall.transfer.sources import DOCUMENT_BYTES, MEDIA_BYTES, Source
from hanzo_recall.transfer.splitting import PART_CHARS, pieces

PAGES = 20_000

_LISTED_PAGES = 10
_STAMP_CHARS = 20
"""A scan may have this much text, such as a page number."""
_ENCRYPTED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
# PDFium leaves U+0002 or U+FFFE where it joined a word that was hyphenated across lines.
_NOT_TEXT = re.compile("[\x00-\x08\x0b-\x1f\xad\ufffe]")
_OCR = "Add a text layer with an OCR program such as OCRmyPDF, and import again."


def parts_in(source: Source) -> Iterator[Part]:
    source.check_size(MEDIA_BYTES)
    try:
        # PDFium seeks all the time, which is slow in a zip.
        with closing(pdfium.PdfDocument(source.path or source.data(MEDIA_BYTES))) as document:
            texts, scanned = _pages(document)
    except pdfium.PdfiumError as error:
        if error.err_code in _ENCRYPTED:
            raise InvalidInput("is encrypted. Save a copy without the password, and import that.") from error
        raise InvalidInput("is damaged, or is not a PDF. Save or download it again.") from error
    if not any(texts):
        raise InvalidInput(f"has no text, only pictures, as a scanned PDF does. {_OCR}")
    if scanned:
        listed = ", ".join(map(str, scanned[:_LISTED_PAGES])) + ", ..." * (len(scanned) > _LISTED_PAGES)
        source.notices.append(f"has pages that are scanned or only pictures ({listed}). {_OCR}")
    for page, text in enumerate(texts, 1):
        for piece in pieces(source.redacted(text), PART_CHARS):
            yield Part(0, (), piece, page=page)


def _pages(document: pdfium.PdfDocument) -> tuple[list[str], list[int]]:
    """The text of each page, and the numbers of those that are pictures."""
    if len(document) > PAGES:
        raise InvalidInput(f"has over {PAGES:,} pages, the limit for one PDF. Split it.")
    texts, scanned, room = [], [], DOCUMENT_BYTES
    for number, page in enumerate(document, 1):
        with closing(page), closing(page.get_textpage()) as layer:
            if (room := room - layer.count_chars()) < 0:
                raise InvalidInput(f"holds over {DOCUMENT_BYTES >> 20} MB of text, the limit for one PDF. Split it.")
            texts.append(_NOT_TEXT.sub("", layer.get_text_range()).strip())
            if len(texts[-1]) < _STAMP_CHARS and next(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]), None):
                scanned.append(number)
    return texts, scanned
