"""The readers by which `import` takes in whole transcripts."""

import re
from collections.abc import Callable
from functools import cache

from hanzo_recall.model.project import scope_of_folder
from hanzo_recall.transfer.client_folders import cursor_folder
from hanzo_recall.transfer.readers.streaming import has_keys, json_items, json_lines
from hanzo_recall.transfer.readers.values import moment
from hanzo_recall.transfer.reading import Entries, Entry, Reader, each
from hanzo_recall.transfer.sources import Source
from hanzo_recall.transfer.transcripts.claude_code import ClaudeCode
from hanzo_recall.transfer.transcripts.codex import Codex
from hanzo_recall.transfer.transcripts.cursor import Cursor
from hanzo_recall.transfer.transcripts.gemini import Gemini
from hanzo_recall.transfer.transcripts.turns import Transcript

TRANSCRIPTS: dict[str, type[Transcript]] = {each.client: each for each in (ClaudeCode, Codex, Gemini, Cursor)}

# Beside their transcripts, clients keep tool output, logs and indexes, which must not come in as documents.
_CLAUDE_WORK_FILE = re.compile(
    r"/projects/(?:-|[A-Za-z]--)[^/]*/(?:[0-9a-f-]{36}/|sessions-index\.json$|[0-9a-f-]{36}\.(?!jsonl$))"
)
_GEMINI_WORK_FILE = re.compile(r"/\.gemini/tmp/[^/]+/(?!chats/|memory/[^/]+\.md$)")
_CURSOR_WORK_FILE = re.compile(r"/\.cursor/projects/[^/]+/(?!agent-transcripts/.*\.jsonl$)")


def _read(make: type[Transcript], source: Source) -> Entries:
    transcript, scope_of = make(source.name), cache(scope_of_folder)
    if make is Cursor:
        transcript.folder = cursor_folder(source.name)

    def entries(place: str, *, open_turns: int) -> Entries:
        while len(transcript.turns) > open_turns:
            for fields in transcript.memories(transcript.turns.pop(0), source.redacted):
                fields |= {
                    "scope": scope_of(transcript.folder),
                    "created_at": moment(fields["created_at"] or source.modified),
                }
                yield Entry(place, fields, chat=True, folder=transcript.folder)

    def read_line(place: str, line: dict[str, object]) -> Entries:
        transcript.read(line)
        return entries(place, open_turns=1)

    yield from each(json_items(source) if source.head.startswith(("{\n", "{\r")) else json_lines(source), read_line)
    yield from each([("the last turn", None)], lambda place, _: entries(place, open_turns=0))


def _reader(
    title: str, make: type[Transcript], recognises: Callable[[Source], bool], work_file: re.Pattern[str] | None = None
) -> Reader:
    def is_work_file(source: Source) -> bool:
        return bool(work_file and work_file.search(source.name))

    return Reader(
        title,
        lambda source: is_work_file(source) or recognises(source),
        lambda source: () if is_work_file(source) else _read(make, source),
    )


def _is_gemini(source: Source) -> bool:
    return has_keys(source, "sessionId", "projectHash")


def _is_claude_code(source: Source) -> bool:
    keys = "sessionId", "leafUuid", "snapshot"
    return any(has_keys(source, "type", key) for key in keys) and not _is_gemini(source)


def _is_codex(source: Source) -> bool:
    by_name = re.search(r"/rollout-[^/]*\.jsonl$", source.name)
    return bool(by_name) or has_keys(source, "timestamp", "type", "payload.cwd")


def _is_cursor(source: Source) -> bool:
    return has_keys(source, "role", "message.content") and not _is_claude_code(source)


CLAUDE_CODE = _reader("Claude Code transcript", ClaudeCode, _is_claude_code, _CLAUDE_WORK_FILE)
CODEX = _reader("Codex transcript", Codex, _is_codex)
GEMINI = _reader("Gemini CLI transcript", Gemini, _is_gemini, _GEMINI_WORK_FILE)
CURSOR = _reader("Cursor transcript", Cursor, _is_cursor, _CURSOR_WORK_FILE)
