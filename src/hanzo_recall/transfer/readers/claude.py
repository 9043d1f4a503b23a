"""Claude Code's transcripts, and the export of Claude.ai."""

import re
from functools import partial
from typing import Any

from hanzo_recall.model.project import scope_of_folder
from hanzo_recall.transfer.readers.chats import message, text_of
from hanzo_recall.transfer.readers.streaming import has_keys, json_items, json_lines
from hanzo_recall.transfer.readers.values import ref_of
from hanzo_recall.transfer.reading import Entries, Entry, Reader, each
from hanzo_recall.transfer.sources import Source
from hanzo_recall.transfer.splitting import paragraphs

_INSERTED = re.compile(r"<(system-reminder|(?:local-)?command-[a-z-]{1,30}|ide_[a-z_]{1,30})>")
_NOT_SAID = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage")


def _is_transcript(source: Source) -> bool:
    return any(has_keys(source, "type", key) for key in ("sessionId", "leafUuid", "snapshot"))


def _read_transcript(source: Source) -> Entries:
    return each(json_lines(source), partial(_transcript_line, {}))


def _transcript_line(scopes: dict[str, str], place: str, line: dict[str, Any]) -> Entries:
    # A session belongs to the folder that it started in, though `cwd` follows the agent's `cd` commands.
    if line.get("cwd") and line.get("sessionId") not in scopes:
        scopes[line.get("sessionId", "")] = scope_of_folder(line["cwd"])
    if line.get("type") in ("user", "assistant") and not any(map(line.get, _NOT_SAID)):
        yield from message(
            place,
            _without_insertions(text_of(line["message"]["content"])),
            thread=f"claude-code/{line['sessionId']}",
            ref=ref_of("claude", line.get("uuid")),
            role=line["type"],
            at=line.get("timestamp"),
            scope=scopes.get(line["sessionId"], "global"),
        )


def _without_insertions(text: str) -> str:
    """Claude Code puts its own notes, in tags, into the user's messages."""
    kept, start, unclosed = [], 0, False
    for opening in _INSERTED.finditer(text):
        if opening.start() >= start and not unclosed:
            end = text.find(closing := f"</{opening[1]}>", opening.end())
            if not (unclosed := end < 0):
                kept.append(text[start : opening.start()])
                start = end + len(closing)
    return "".join(kept) + text[start:]


def _conversation(place: str, chat: dict[str, Any]) -> Entries:
    def convert(place: str, said: dict[str, Any]) -> Entries:
        return message(
            place,
            # Beside blocks, `text` may be empty, or hold the thinking and notes on tool calls too.
            text_of(said.get("content")) or text_of(said.get("text")),
            thread=f"claude.ai/{chat['uuid']}",
            ref=ref_of(f"claude.ai/{chat['uuid']}", said.get("uuid")),
            role="user" if said["sender"] == "human" else said["sender"],
            at=said.get("created_at") or chat.get("created_at"),
            title=chat.get("name"),
        )

    return each(((f"{place}, message {n}", said) for n, said in enumerate(chat["chat_messages"] or (), 1)), convert)


def _memories(source: Source, place: str, record: dict[str, Any]) -> Entries:
    document = f"claude.ai/memory/{record.get('account_uuid') or ''}".rstrip("/")
    texts = {"": record.get("conversations_memory"), **(record.get("project_memories") or {})}
    for project, text in texts.items():
        for _, content in paragraphs(source.redacted(text or "")):
            fields = {"content": content, "scope": "global", "thread": f"claude.ai/memory/{project}".rstrip("/")}
            yield Entry(place, fields, chat=True, document=document)


def _is_memories(source: Source) -> bool:
    keys = "conversations_memory", "project_memories"
    return any(has_keys(source, prefix + key) for prefix in ("", "item.") for key in keys)


TRANSCRIPT = Reader("Claude Code transcript", _is_transcript, _read_transcript)
CHATS = Reader(
    "Claude.ai conversations",
    lambda source: has_keys(source, "item.chat_messages") or has_keys(source, "chat_messages"),
    lambda source: each(json_items(source, noun="conversation"), _conversation),
)
MEMORIES = Reader(
    "Claude.ai memories", _is_memories, lambda s: each(json_items(s), partial(_memories, s)), document=True
)
