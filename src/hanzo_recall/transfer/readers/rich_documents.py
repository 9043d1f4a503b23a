"""The readers of the `documents` extra. Each imports its library only when it reads a file."""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import PurePosixPath

from hanzo_recall.transfer.readers.notes import thread_of
from hanzo_recall.transfer.readers.outline import Part
from hanzo_recall.transfer.reading import Entry, Reader
from hanzo_recall.transfer.sources import Source


def _reader(title: str, module: str, recognises: Callable[[Source], bool]) -> Reader:
    def read(source: Source) -> Iterator[Entry]:
        return _entries(source, import_module(f"{__package__}.{module}").parts_in(source))

    return Reader(title, recognises, read, general=True, document=True, extra="documents")


def _entries(source: Source, parts: Iterable[Part]) -> Iterator[Entry]:
    """Each part starts with its file's name, and its page or headings."""
    file = PurePosixPath(source.name)
    number = None
    for number, part in enumerate(parts):
        headings = [*part.headings, *([f"page {part.page}"] if part.page else [])]
        fields = {
            "content": f"{' > '.join([file.name, *headings])}\n\n{part.text}".strip("\n"),
            "thread": thread_of(source),
            "metadata": {"page": part.page} if part.page else None,
        }
        # A part keeps its id when it moves to another page.
        id_text = "\n".join([*part.headings, part.text])
        names = () if number else (file.name,)
        yield Entry(f"page {part.page}" if part.page else f"part {number + 1}", fields, id_text=id_text, names=names)
    if number is None:
        source.notices.append("has no text. If it shows some, print it to a PDF and import that.")


def _is_page(source: Source) -> bool:
    # ChatGPT's export repeats its conversations in this page, as a script.
    is_export = source.name.endswith("/chat.html") and "ChatGPT Data Export" in source.head
    return source.suffix in (".html", ".htm", ".xhtml") and not is_export


def _is_word(source: Source) -> bool:
    # Word keeps a lock file, `~$name.docx`, beside each open document.
    return source.suffix in (".docx", ".docm", ".dotx") and not PurePosixPath(source.name).name.startswith("~$")


PDF = _reader("PDF", "pdf", lambda s: s.suffix == ".pdf" or (not s.suffix and s.head.startswith("%PDF-")))
WORD = _reader("Word document", "word", _is_word)
HTML = _reader("HTML", "html", _is_page)
NOTEBOOK = _reader("Jupyter notebook", "notebook", lambda source: source.suffix == ".ipynb")
