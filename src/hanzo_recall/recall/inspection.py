"""One memory for a person to read, in any state: each change with its old and new values, and related memories."""

import json
from collections.abc import Mapping
from typing import Any

from hanzo_recall.model import history
from hanzo_recall.model.memory import EDITABLE, Memory, is_live
from hanzo_recall.model.packing import unpack
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.detail import detail

_PREVIEW_CHARS = 2_000


async def inspected(store: Store, memory: Memory) -> dict[str, Any]:
    whole = await detail(store, memory)
    related = [{"id": memory["superseded_by"], "type": "superseded by"}] if "superseded_by" in memory else []
    related += whole["links"]
    related += ({"id": old["id"], "type": "replaced", "until": old["until"]} for old in whole["history"] if "id" in old)
    records = await store.read(ids=list({each["id"] for each in related})) if related else []
    texts = {record.id: unpack(record)["content"][:_PREVIEW_CHARS] for record in records}
    return {name: value for name, value in whole.items() if name not in ("history", "changes")} | {
        "state": _state(memory),
        "metadata_text": _metadata_text(memory),
        "steps": _steps(memory),
        "related": [each | {"content": texts[each["id"]]} for each in related if each["id"] in texts],
    }


def _state(memory: Memory) -> str:
    ended = [state for state in ("forgotten", "superseded") if f"{state}_at" in memory]
    return ended[0] if ended else "live" if is_live(memory) else "expired"


def _steps(memory: Memory) -> list[dict[str, Any]]:
    steps, before = [], dict[str, Any]()
    for event, fields in history.states(memory):
        after = {**fields, "metadata": _metadata_text(fields)}
        if "version" in event:
            changed = [name for name in EDITABLE if before and before.get(name) != after.get(name)]
            step: dict[str, Any] = {name: value for name, value in event.items() if name in ("action", "at", "by")}
            sides = {"before": before, "after": after}
            steps.append(step | {side: {name: each.get(name) for name in changed} for side, each in sides.items()})
        before = after
    return steps


def _metadata_text(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields["metadata"], indent=2, ensure_ascii=False) if "metadata" in fields else ""
