"""Markdown, also as Basic Memory, Obsidian and Claude Code's memory folder write it, and plain text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from hanzo_recall.model import labels, limits
from hanzo_recall.transfer.readers.outline import Part, parts_of
from hanzo_recall.transfer.readers.properties import properties_of, without_brackets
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
_WORD = re.compile(r"[^\W_]{2,}|[^\x00-\x7f]")
_ANY_CASE = ("title", "tags", "aliases")
# File names that a tool dictates, and that say nothing of the subject.
_UNINFORMATIVE = ("readme", "index", "memory", "claude", "claude.local", "agents", "gemini", "skill")
_DATES = ("created", "created_at", "date")


def markdown_entries(source: Source, text: str) -> Entries:
    return note_entries(source, text, PurePosixPath(source.name))


def note_entries(source: Source, text: str, file: PurePosixPath) -> Iterator[Entry]:
    """Each part starts with the note's name and its headings, so that it can be found, and understood, alone."""
    from hanzo_recall.transfer.readers import front_matter

    front, start = front_matter.split(text)
    front = {name.lower() if name.lower() in _ANY_CASE else name: value for name, value in front.items()}
    tags = tags_of(_with_commas(front.pop("tags", None)), front.pop("tag", None))
    metadata = metadata_of(front.pop("metadata", None)) | {k: v for k, v in front.items() if v is not None}
    title = source.redacted(str(front.get("title") or front.get("name") or "")[:200])
    stem = file.stem if file.suffix else ""
    aliases = tags_of(front.get("aliases"), front.get("alias"), front.get("permalink"))
    names = [name for name in (stem, stem and f"{file.parent.name}/{stem}", title, *aliases) if name]
    shared = {"thread": thread_of(source), "created_at": _date(front)}

    parts = list(parts_of(source.redacted(text[start:]), text.count("\n", 0, start) + 1))
    if isinstance(description := metadata.pop("description", None), str) and description.strip():
        parts.insert(0, Part(1, (), source.redacted(description.strip())))
        front.pop("description", None)
    if not parts and (title or metadata):
        parts = [Part(1, (), "")]
    properties = dict(properties_of(source.redacted_value(front)))
    # In Obsidian the file's name is the title.
    heading = title or (parts[0].headings[0] if parts and parts[0].headings else stem)
    name = stem if stem.lower() not in _UNINFORMATIVE and not _words(stem) <= _words(heading) else ""
    if title and name and "name" not in front:
        properties["file"] = name
    lead = title or ("" if parts and parts[0].headings else stem)
    for number, part in enumerate(parts):
        prose = _CODE.sub("", part.prose)
        content = id_text = _with_headings([lead, *part.headings], part.text)
        if name and not lead:
            content = _with_headings([name, *part.headings], part.text)
        links, own_names = list(_links(prose)), list[str]()
        if number == 0:
            lines = "\n".join(f"{key}: {without_brackets(value)}" for key, value in properties.items())
            content, own_names = f"{content}\n\n{lines}".strip("\n"), [*names, *part.headings[:1]]
            links += ((key.strip()[:40] or kind, to) for key, value in properties.items() for kind, to in _links(value))
        fields = {
            "content": content,
            "tags": tags_of(tags, _TAG.findall(prose)),
            "metadata": {**metadata, "category": part.category} if part.category else metadata,
        }
        yield Entry(f"line {part.line}", fields | shared, names=own_names, links=links, id_text=id_text)


def _with_headings(headings: list[str], text: str) -> str:
    return f"{' > '.join(filter(None, dict.fromkeys(headings)))}\n\n{text}".strip("\n")


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _links(prose: str) -> Iterator[tuple[str, str]]:
    for kind, target in _WIKI_LINK.findall(prose) if "[[" in prose else ():
        # In a table, the bar before a link's label is escaped.
        target = target.strip().removesuffix("\\").removesuffix(".md")
        yield kind or "related", "/".join(target.split("/")[-2:])
    for target in _FILE_LINK.findall(prose):
        yield "related", "/".join(unquote(target).removesuffix(".md").split("/")[-2:])


def _with_commas(tags: Any) -> Any:
    return tags.replace(" #", ",") if isinstance(tags, str) else tags


def _date(front: dict[str, Any]) -> str | None:
    """An ambiguous date is not used as the time, but stays in the metadata."""
    for name in _DATES:
        with suppress(ValueError, KeyError):
            return written_time(str(front[name]))
    return None


def thread_of(source: Source) -> str:
    name = source.name
    return name if len(name) <= limits.NAME_CHARS else f"{labels.digest(name)}…{name[-400:]}"


def _read_text(source: Source) -> Entries:
    for line, text in paragraphs(source.redacted(source.text())):
        yield Entry(f"line {line}", {"content": text, "thread": thread_of(source)})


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
