"""ChatGPT's export. A conversation is a tree, of which we take the branch that the user last saw."""

from typing import Any

from hanzo_recall.transfer.readers.chats import message, text_of
from hanzo_recall.transfer.readers.streaming import has_keys, json_items
from hanzo_recall.transfer.reading import Entries, Reader, each

# `bio` is the tool by which ChatGPT saves a memory.
_RECIPIENTS = (None, "all", "bio")


def _conversation(place: str, chat: dict[str, Any]) -> Entries:
    thread = f"chatgpt/{chat.get('id') or chat.get('conversation_id') or chat['create_time']}"

    def convert(place: str, key: str) -> Entries:
        said = chat["mapping"][key].get("message")
        if not said or (said.get("metadata") or {}).get("is_visually_hidden_from_conversation"):
            return
        if (role := said["author"]["role"]) in ("user", "assistant") and said.get("recipient") in _RECIPIENTS:
            text = text_of((said.get("content") or {}).get("parts"))
            at = said.get("create_time") or chat.get("create_time")
            yield from message(
                place, text, thread=thread, ref=f"{thread}/{key}", role=role, at=at, title=chat.get("title")
            )

    return each(((f"{place}, message {number}", key) for number, key in enumerate(_branch(chat), 1)), convert)


def _branch(chat: dict[str, Any]) -> list[str]:
    nodes, key = chat["mapping"], chat.get("current_node")
    if key not in nodes:
        parents = {node.get("parent") for node in nodes.values()}
        leaves = [key for key in nodes if key not in parents]
        key = max(reversed(leaves), key=lambda k: (nodes[k].get("message") or {}).get("create_time") or 0, default=None)
    upwards: dict[str, None] = {}
    while key in nodes and key not in upwards:
        upwards[str(key)] = None
        key = nodes[key].get("parent")
    return list(reversed(upwards))


READER = Reader(
    "ChatGPT export",
    lambda source: has_keys(source, "item.mapping") or has_keys(source, "mapping", "create_time"),
    lambda source: each(json_items(source, noun="conversation"), _conversation),
)
