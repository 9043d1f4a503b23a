"""Telling the kind of an imported memory, and which memories a hook captured."""

import re

from hanzo_recall.model import labels
from hanzo_recall.model.memory import Kind, Memory

BY_HOOK = tuple(labels.source("hook", client) for client in ("claude-code", "codex", "gemini", "cursor"))
"""What a hook has saved carries one of these labels."""

# What agents and their users write to be remembered: rules, and Claude Code's memory folder.
_MEMORY_FILE = re.compile(r"(?:/(?:MEMORY|CLAUDE|CLAUDE\.local|AGENTS|GEMINI)\.md|\.mdc|/memor(?:y|ies)/[^/]+)$")
# Basic Memory gives each note the first, and each observation the second.
_MEMORY_SERVER_FIELDS = {"permalink", "category"}


def kind_of_import(memory: Memory) -> Kind:
    """A message has a role and a thread, and a part of a document has its file as its thread."""
    thread, metadata = memory.get("thread"), memory.get("metadata", {})
    file = memory.get("source", {}).get("file", "")
    if not (thread and file):
        return "note"
    # mem0 records who said what it extracted, but that is a fact and no longer a message.
    if metadata.get("role") in ("user", "assistant") and not thread.startswith("mem0/"):
        return "conversation"
    written_to_remember = _MEMORY_FILE.search(file) or not _MEMORY_SERVER_FIELDS.isdisjoint(metadata)
    return "document" if file.endswith(thread[-400:]) and not written_to_remember else "note"
