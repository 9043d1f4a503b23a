"""Turning a message of any chat format into an entry."""

from typing import Any

from hanzo_recall.transfer.readers.values import metadata_of, moment
from hanzo_recall.transfer.reading import Entries, Entry


def text_of(content: Any) -> str:
    """What was said, from a text or a list of blocks. Thinking, tool calls and their results are left out."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError
    texts = (
        block.get("text") if isinstance(block, dict) and block.get("type", "text") == "text" else block
        for block in content
    )
    return "\n\n".join(text for text in texts if isinstance(text, str) and text.strip())


def message(
    place: str, text: str, *, thread: str, ref: str | None, role: str, at: Any, title: Any = None, scope: str = "global"
) -> Entries:
    if text := text.strip():
        metadata = metadata_of(None, role=role, title=title)
        fields = {"content": text, "scope": scope, "thread": thread, "created_at": moment(at), "metadata": metadata}
        yield Entry(place, fields, ref, chat=True)
