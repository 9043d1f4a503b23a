"""Memories as Markdown for people: a heading for each scope, thread and memory."""

import re

from hanzo_recall.model.memory import Memory

_MARKUP = re.compile(r"[\\`*\[\]<&]|(?<!\w)_|_(?!\w)")
_BLOCK_START = re.compile(r"^([ \t]{0,40})(?=#|~~~|[-=]+[ \t]*$)", re.MULTILINE)
EXPORT_START = re.compile(rb"# .*\s+(?:## .*\s+#)?## \d{4}-\d\d-\d\d \d\d:\d\d UTC \xc2\xb7 ")
"""How every export in this format begins: a scope, perhaps a thread, and a memory's heading."""


def group(memory: Memory) -> str:
    """Sorts memories by scope, then thread, then their place in it."""
    return f"{memory['scope']}\x01{memory.get('thread', '')}\x01{memory.get('position', 0):020}"


def section(memory: Memory, previous: Memory | None) -> str:
    blocks = []
    new_scope = previous is None or previous["scope"] != memory["scope"]
    if new_scope:
        blocks.append(f"# {_inline(memory['scope'])}")
    if "thread" in memory and (new_scope or (previous and previous.get("thread") != memory["thread"])):
        blocks.append(f"## {_inline(memory['thread'])}")
    facts = [memory["created_at"][:16].replace("T", " ") + " UTC", memory["id"]]
    facts += ["pinned"] if "pinned" in memory else []
    facts += (f"#{tag}" for tag in memory.get("tags", ()))
    blocks.append(f"{'###' if 'thread' in memory else '##'} {_inline(' · '.join(facts))}")
    blocks.append(_BLOCK_START.sub(r"\1\\", _plain("\n".join(memory["content"].strip().splitlines()))))
    details = [f"{key}: {value}" for key, value in memory.get("metadata", {}).items()]
    details += (f"{link['type']} → {link['id']}" for link in memory.get("links", ()))
    details += [f"expires: {memory['expires_at']}"] if "expires_at" in memory else []
    if details:
        blocks.append(f"> {_inline('; '.join(details))}")
    return "\n\n".join(blocks) + "\n\n"


def _plain(text: str) -> str:
    """A viewer shows a memory's text. It must not load its images or run its HTML."""
    return _MARKUP.sub(r"\\\g<0>", text)


def _inline(text: str) -> str:
    return _plain(" ".join(text.split()))
