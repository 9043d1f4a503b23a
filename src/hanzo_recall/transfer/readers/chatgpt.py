"""ChatGPT's export. A conversation is a tree, of which we take the branch that the user last saw."""

import json
import re
from contextlib import suppress
from typing import Any

from hanzo_recall.transfer.readers.branches import shown_branch
from hanzo_recall.transfer.readers.chats import message, text_of
from hanzo_recall.transfer.readers.streaming import has_keys, json_items
from hanzo_recall.transfer.reading import MALFORMED, Entries, Reader, each

# `bio` is the tool by which ChatGPT saves a memory.
_RECIPIENTS = (None, "all", "bio")
# A widget is U+E200, its kind and arguments with U+E202 between them, and U+E201. An interrupted reply lacks the end.
_WIDGET = re.compile("( ?)\ue200([^\ue200\ue201]*+\ue201|[^\ue200\\s]*)")
_CITATION = re.compile(r" ?(?:【[^【】†\n]{1,40}†[^【】\n]{0,300}】|:contentReference\[oaicite:\d+\]\{index=\d+\})")
_MARKS = re.compile("[\ue200-\ue206]")


def _conversation(place: str, chat: dict[str, Any]) -> Entries:
    thread = f"chatgpt/{chat.get('id') or chat.get('conversation_id') or chat['create_time']}"

    def convert(place: str, key: str) -> Entries:
        sent = chat["mapping"][key].get("message")
        if not sent or (sent.get("metadata") or {}).get("is_visually_hidden_from_conversation"):
            return
        if (role := sent["author"]["role"]) in ("user", "assistant") and sent.get("recipient") in _RECIPIENTS:
            text = text_of((sent.get("content") or {}).get("parts"))
            text = _without_markers(text) if role == "assistant" else text
            at = sent.get("create_time") or chat.get("create_time")
            yield from message(
                place, text, thread=thread, ref=f"{thread}/{key}", role=role, at=at, title=chat.get("title")
            )

    return each(((f"{place}, message {number}", key) for number, key in enumerate(_branch(chat), 1)), convert)


def _branch(chat: dict[str, Any]) -> list[str]:
    nodes = chat["mapping"]
    parents = {key: node.get("parent") for key, node in nodes.items()}
    return shown_branch(
        parents, chat.get("current_node"), lambda key: (nodes[key].get("message") or {}).get("create_time") or 0
    )


def _without_markers(text: str) -> str:
    """Citations and other widgets go. One that stands for words of the sentence leaves those."""
    if "†" in text or ":contentReference" in text:
        text = _CITATION.sub("", text)
    if not text.isascii() and _MARKS.search(text):
        text = _MARKS.sub("", _WIDGET.sub(_words_of_widget, text))
    return text


def _words_of_widget(widget: re.Match[str]) -> str:
    kind, *arguments = widget[2].removesuffix("\ue201").split("\ue202")
    with suppress(*MALFORMED):
        if kind.endswith("entity") or kind == "product":
            return f"{widget[1]}{json.loads(arguments[0])[1]}"
        if kind in ("url", "link_title", "video"):
            address = arguments[-1] if arguments[-1].startswith("http") and len(arguments) > 1 else None
            return widget[1] + (f"[{arguments[0]}]({address})" if address else arguments[0])
    return ""


READER = Reader(
    "ChatGPT export",
    lambda source: has_keys(source, "item.mapping") or has_keys(source, "mapping", "create_time"),
    lambda source: each(json_items(source, noun="conversation"), _conversation),
)
