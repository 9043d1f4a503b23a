"""The export of Claude.ai: its conversations, and what Claude remembers of the user."""

from functools import partial
from pathlib import PurePosixPath
from typing import Any

from hanzo_recall.transfer.readers.branches import shown_branch
from hanzo_recall.transfer.readers.chats import message, text_of
from hanzo_recall.transfer.readers.notes import note_entries
from hanzo_recall.transfer.readers.streaming import has_keys, json_items
from hanzo_recall.transfer.readers.values import moment, ref_of
from hanzo_recall.transfer.reading import Entries, Entry, Reader, each
from hanzo_recall.transfer.sources import Source
from hanzo_recall.transfer.splitting import paragraphs

_ROOT = "00000000-0000-4000-8000-000000000000"
"""The parent of a conversation's first message."""


def _conversation(place: str, chat: dict[str, Any]) -> Entries:
    def convert(place: str, sent: dict[str, Any]) -> Entries:
        return message(
            place,
            # Beside blocks, `text` may be empty, or hold the thinking and notes on tool calls too.
            text_of(sent.get("content")) or text_of(sent.get("text")),
            thread=f"claude.ai/{chat['uuid']}",
            ref=ref_of(f"claude.ai/{chat['uuid']}", sent.get("uuid")),
            role="user" if sent["sender"] == "human" else sent["sender"],
            at=sent.get("created_at") or chat.get("created_at"),
            title=chat.get("name"),
        )

    messages = chat["chat_messages"] or []
    shown = _shown(messages, chat.get("current_leaf_message_uuid"))
    return each(((f"{place}, message {at + 1}", messages[at]) for at in shown), convert)


def _shown(messages: list[Any], leaf: Any) -> list[int]:
    """The indexes of the messages on the branch last shown."""
    fields = [sent if isinstance(sent, dict) else {} for sent in messages]
    index = {sent["uuid"]: at for at, sent in enumerate(fields) if sent.get("uuid")}
    named = [sent.get("parent_message_uuid", "") for sent in fields]
    if not any(parent in index for parent in named):
        return list(range(len(messages)))
    # A message whose parent is missing from the export follows the one before it.
    parents = {at: None if parent in (_ROOT, None) else index.get(parent, at - 1) for at, parent in enumerate(named)}
    return shown_branch(parents, index.get(leaf), lambda at: str(fields[at].get("created_at") or ""))


def _memories(source: Source, place: str, record: dict[str, Any]) -> Entries:
    document = f"claude.ai/memory/{record.get('account_uuid') or ''}".rstrip("/")
    texts = {"": record.get("conversations_memory"), **(record.get("project_memories") or {})}
    for project, text in texts.items():
        for _, content in paragraphs(source.redacted(text or "")):
            fields = {"content": content, "scope": "global", "thread": f"claude.ai/memory/{project}".rstrip("/")}
            yield Entry(place, fields, chat=True, document=document)
    files = ((f"{place}, memory file {n}", file) for n, file in enumerate(record.get("memory_files") or (), 1))
    yield from each(files, partial(_memory_file, source, document))


def _memory_file(source: Source, document: str, place: str, file: dict[str, Any]) -> Entries:
    path = file["path"].strip("/")
    fields = {"scope": "global", "kind": "note", "thread": f"claude.ai/memory/{path}"}
    for entry in note_entries(source, file["content"] or "", PurePosixPath(path)):
        # The file's date is not part of the id, so the parts that a later export still has stay as they are.
        yield entry._replace(
            place=place,
            fields=entry.fields | fields | {"created_at": moment(file.get("updated_at"))},
            ref=f"claude.ai/memory/{path}\0{entry.id_text}",
            document=document,
        )


def _is_memories(source: Source) -> bool:
    keys = "conversations_memory", "project_memories", "memory_files.item.content"
    return any(has_keys(source, prefix + key) for prefix in ("", "item.") for key in keys) or has_keys(
        source, "account_uuid", "memory_files"
    )


CHATS = Reader(
    "Claude.ai conversations",
    lambda source: has_keys(source, "item.chat_messages") or has_keys(source, "chat_messages"),
    lambda source: each(json_items(source, noun="conversation"), _conversation),
)
MEMORIES = Reader(
    "Claude.ai memories", _is_memories, lambda s: each(json_items(s), partial(_memories, s)), document=True
)
