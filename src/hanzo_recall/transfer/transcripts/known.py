"""Finding the turns that the store already holds, so that capturing or importing one again undoes nothing."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hanzo_recall.model import labels
from hanzo_recall.model.memory import Memory, marker_id
from hanzo_recall.model.packing import key_of, unpack
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.transfer.drafting import id_of
from hanzo_recall.writing.adding import Draft


def is_captured(memory: Mapping[str, Any]) -> bool:
    """Whether these fields come from a client's transcript, and not from an export or another format."""
    client = isinstance(metadata := memory.get("metadata"), dict) and metadata.get("client")
    return bool(client) and "id" not in memory and str(memory.get("key")).startswith(f"{client}/")


async def as_first_saved(
    store: Store, drafts: Sequence[Draft], earlier_names: Mapping[str, Sequence[str]]
) -> list[Draft]:
    """The drafts, with each captured one in the scope and the thread in which it was first saved.

    A key's id derives from its scope, and the project may have been renamed since. A resumed session may repeat the
    turns of the earlier one, and a copy of a transcript may break off in the middle of a turn.
    """
    places = [_ids(each.memory, earlier_names) if is_captured(each.memory) else {} for each in drafts]
    ids = [each for place in places for memory_id in place for each in (memory_id, marker_id(memory_id))]
    stored = {record.id: unpack(record) for record in (await store.read(ids=ids) if ids else ())}
    result = []
    for draft, place in zip(drafts, places, strict=True):
        memory = draft.memory.copy()
        if found := next((each for each in place if each in stored or marker_id(each) in stored), None):
            memory["scope"], first = place[found], stored.get(found, memory)
            if found in _message_ids(memory, place.values()):
                memory["id"] = found
            elif "created_at" in first:
                memory["created_at"] = first["created_at"]
                memory |= {"thread": first["thread"]} if "thread" in first else {}
                memory |= {"content": first["content"]} if first["content"].startswith(memory["content"]) else {}
        elif place:
            stored[next(iter(place))] = memory
        result.append(draft._replace(memory=memory))
    return result


def _ids(memory: Memory, earlier_names: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The ids that it may have, each with the scope that gives it."""
    scopes = [memory["scope"], *earlier_names.get(memory["scope"], ())]
    by_key = {labels.digest(key_of({**memory, "scope": scope}), "0"): scope for scope in scopes}
    return by_key | _message_ids(memory, scopes)


def _message_ids(memory: Memory, scopes: Iterable[str]) -> dict[str, str]:
    """Format 1 stored Claude Code's messages one by one. If its prompt is stored that way, a turn was imported."""
    client, prompt, *_ = memory["key"].split("/")
    return {id_of(scope, f"claude:{prompt}"): scope for scope in scopes if client == "claude-code"}
