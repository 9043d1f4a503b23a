"""Taking changes back, with one more change to each memory. Later changes stand."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hanzo_recall.model import history
from hanzo_recall.model.memory import EDITABLE, ENDINGS, Action, Event, Memory
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches
from hanzo_recall.writing.editing import edit, writable
from hanzo_recall.writing.moving import move


async def undo(store: Store, ids: Sequence[str], is_undone: Callable[[str, Event], bool], by: str) -> int:
    """Make each memory as it would be without the events for which `is_undone(id, event)`. Returns how many changed."""
    moves: dict[str, set[str]] = {}

    def reverted(memory: Memory) -> Memory:
        events = history.events_of(memory)
        others = [event for event in events if not is_undone(memory["id"], event)]
        fields = history.fields_of(history.replay(others))
        if len(others) == len(events) or not fields.keys() >= {"content", "scope", "created_at"}:
            return memory
        # A move is made apart, since it needs a free key and a place in its thread.
        if fields["scope"] != memory["scope"]:
            moves.setdefault(fields["scope"], set()).add(memory["id"])
        earlier = {name: fields.get(name) for name in (*EDITABLE, *ENDINGS, "author") if name != "scope"}
        return history.revise(memory, earlier, _action(memory, earlier), by)

    changed = {memory["id"] for memory in await edit(store, ids, reverted)}
    for scope, moved in moves.items():
        for some in batches(await writable(store, list(moved))):
            changed.update(memory["id"] for memory in await move(store, some, scope, by))
    return len(changed)


def _action(present: Mapping[str, Any], earlier: Mapping[str, Any]) -> Action:
    """What the undo does to this memory, which is what its history and the timeline will say."""
    endings: dict[str, Action] = {"forgotten_at": "forget", "superseded_at": "supersede"}
    for name, action in endings.items():
        if present.get(name) != earlier[name]:
            return action if earlier[name] else "restore"
    return "edit"
