"""Markdown, also as Basic Memory, Obsidian and Claude Code's memory folder write it, and plain text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from hanzo_recall.model import labels, limits
from hanzo_recall.transfer.readers.outline import Part, parts_of
from hanzo_recall.transfer.readers.values import metadata_of, tags_of, written_time
from hanzo_recall.transfer.reading import Entries, Entry, Reader
from hanzo_recall.transfer.sources import Source
from hanzo_recall.transfer.splitting import paragraphs

_CODE = re.compile(r"`[^`\n]*`")
_TAG = re.compile(r"(?<!\S)#([^\W\d][\w/-]*)")
_WIKI_LINK = re.compile(
    r"(?:^[-*+]\s(\w[\w-]{0,40}(?: \w{1,20})?)[^\S\n])?\[\[([^\[\]|#\n]++)[^\[\]\n]*+\]\]", re.MULTILINE
)
_FILE_LINK = re.compile(r"\]\(([^()\s:]{1,300}\.md)[)#]")
_DATES = ("created", "created_at", "date")


def markdown_entries(source: Source, text: str) -> Entries:
    """Each part starts with its headings, so that it can be found, and understood, alone."""
    from hanzo_recall.transfer.readers import front_matter

    front, start = front_matter.split(text)
    front = {name.lower() if name.lower() in ("title", "tags") else name: value for name, value in front.items()}
    tags = tags_of(_spaced(front.pop("tags", None)), front.pop("tag", None))
    metadata = metadata_of(front.pop("metadata", None)) | {k: v for k, v in front.items() if v is not None}
    title = str(front.get("title") or front.get("name") or "")[:200]
    stem = PurePosixPath(source.name).stem if source.suffix else ""
    names = [name for name in (stem, title, *tags_of(front.get("aliases"), front.get("permalink"))) if name]
    shared = {"thread": _thread(source), "created_at": _date(front)}

    parts = list(parts_of(source.redacted(text[start:]), text.count("\n", 0, start) + 1))
    if isinstance(description := metadata.pop("description", None), str) and description.strip():
        parts.insert(0, Part(1, (), description.strip()))
    if not parts and (title or metadata):
        parts = [Part(1, (), "")]
    # In Obsidian the file's name is the title.
    title = title or ("" if parts and parts[0].headings else stem)
    for number, part in enumerate(parts):
        prose = _CODE.sub("", part.prose)
        headings = " > ".join(filter(None, dict.fromkeys([title, *part.headings])))
        fields = {
            "content": f"{headings}\n\n{part.text}".strip("\n"),
            "tags": tags_of(tags, _TAG.findall(prose)),
            "metadata": {**metadata, "category": part.category} if part.category else metadata,
        }
        called = [*names, *part.headings[:1]] if number == 0 else ()
        yield Entry(f"line {part.line}", fields | shared, names=called, links=list(_links(prose)))


def _links(prose: str) -> Iterator[tuple[str, str]]:
    for kind, target in _WIKI_LINK.findall(prose):
        target = target.strip().removesuffix(".md")
        yield kind or "related", target.rpartition("/")[2]
    for target in _FILE_LINK.findall(prose):
        yield "related", PurePosixPath(unquote(target)).stem


def _spaced(tags: Any) -> Any:
    return tags.replace(" #", ",") if isinstance(tags, str) else tags


def _date(front: dict[str, Any]) -> str | None:
    """An ambiguous date is not used as the time, but stays in the metadata."""
    for name in _DATES:
        with suppress(ValueError, KeyError):
            return written_time(str(front[name]))
    return None


def _thread(source: Source) -> str:
    name = source.name
    return name if len(name) <= limits.NAME_CHARS else f"{labels.digest(name)}…{name[-400:]}"


def _read_text(source: Source) -> Entries:
    for line, text in paragraphs(source.redacted(source.text())):
        yield Entry(f"line {line}", {"content": text, "thread": _thread(source)})


MARKDOWN = Reader(
    "Markdown",
    lambda source: source.suffix in (".md", ".markdown", ".mdx", ".mdc"),
    lambda source: markdown_entries(source, source.text()),
    general=True,
    document=True,
)
TEXT = Reader(
    "plain text",
    lambda source: source.suffix in (".txt", ".text", ".rst"),
    _read_text,
    general=True,
    document=True,
)
