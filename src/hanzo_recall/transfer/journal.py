"""What it takes to undo an import, kept in the store's state. It holds no memory's text."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from hanzo_recall.errors import NotFound
from hanzo_recall.migrations import format1
from hanzo_recall.model import history, labels, times
from hanzo_recall.model.memory import Memory, without_unset
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import pages
from hanzo_recall.plugins.state import delete_entries
from hanzo_recall.writing.editing import edit
from hanzo_recall.writing.retiring import erase, purge_memories

KEPT = 100
"""How many imports can be undone."""

_RUNS = "shared/imports/"
_CHANGES = "shared/import-undo/"
_STEPS_PER_ENTRY = 200
_NO_SIGN_OF_USE = ("import", "supersede", "forget", "unlink")

Run = dict[str, Any]


class Journal:
    """What a run adds is found by `label`. For each memory that it changes, it stores a step that undoes that."""

    def __init__(self, store: Store, path: str) -> None:
        self.id = os.urandom(4).hex()
        self.label = labels.source("import", self.id)
        self._store = store
        self._run: Run = {"id": self.id, "path": path, "at": times.to_text(times.now()), "added": None}
        self._written: str | None = None
        self._entries = 0

    async def begin(self) -> None:
        """Call it before the first write, so that even a run that is killed can be undone."""
        await self._save(self._run)

    async def record(self, changes: Sequence[tuple[Memory, Memory]]) -> None:
        """Record memories that were there before the run, as they were and as they are."""
        for at in range(0, len(changes), _STEPS_PER_ENTRY):
            steps = [_undo_step(old, new) for old, new in changes[at : at + _STEPS_PER_ENTRY]]
            await self._store.swap_state(f"{_CHANGES}{self.id}/{self._entries:08}", None, json.dumps(steps))
            self._entries += 1

    async def end(self, added: int) -> bool:
        """Returns whether there is anything to undo."""
        if not added and not self._entries:
            await self._save(None)
            return False
        await self._save({**self._run, "added": added, "ended": times.to_text(times.now())})
        for run in (await runs(self._store))[KEPT:]:
            await _drop(self._store, run["id"])
        return True

    async def _save(self, run: Run | None) -> None:
        text = json.dumps(run) if run else None
        if text != self._written:
            await self._store.swap_state(_RUNS + self.id, self._written, text)
            self._written = text


async def runs(store: Store) -> list[Run]:
    """The imports that can be undone, newest first."""
    return sorted(map(json.loads, (await store.state(_RUNS)).values()), key=lambda run: run["at"], reverse=True)


async def undo(store: Store, run: Run) -> dict[str, int]:
    """Erase what a run added and take back what it changed, except where someone has edited it since."""
    restored = removed = kept = 0
    for prefix, apply_step in (_CHANGES, _apply_step), (format1.UNDO_NOTES, format1.undo_import):
        for _, text in sorted((await store.state(f"{prefix}{run['id']}/")).items(), reverse=True):
            restored += await _apply_steps(store, json.loads(text), apply_step)
    async for page in pages(store, Filter().having(labels.source("import", run["id"]))):
        memories = list(map(unpack, page))
        # A memory from one of our exports leaves no marker, which a sync would carry to the original.
        copies = [memory["id"] for memory in memories if memory.get("source", {}).get("import") != run["id"]]
        own = [m for m in memories if m.get("source", {}).get("import") == run["id"] and not _was_used(m)]
        await erase(store, copies)
        await purge_memories(store, own, {"reason": "undo"})
        removed += len(copies) + len(own)
        kept += len(page) - len(copies) - len(own)
    await _drop(store, run["id"])
    return {"removed": removed, "restored": restored, "kept": kept}


def not_found(which: str | None) -> NotFound:
    named = f"of {which} " if which else ""
    return NotFound(f"There is no import {named}to undo. `hanzo-recall import --list` shows those that can be.")


def _was_used(memory: Memory) -> bool:
    """Whether someone has edited, restored or saved it since its import."""
    return any(event["action"] not in _NO_SIGN_OF_USE for event in history.events_of(memory)[1:])


def _undo_step(old: Memory, new: Memory) -> list[Any]:
    """The id, a digest of the new state, the digests of the added events, and the old fields that have no events."""
    before = set(map(history.digest_of, history.events_of(old)))
    added = [digest for digest in map(history.digest_of, history.events_of(new)) if digest not in before]
    return [old["id"], _fingerprint(new), added, {name: old.get(name) for name in history.UNVERSIONED}]


def _apply_step(memory: Memory, step: list[Any]) -> Memory:
    _, fingerprint, added, bookkeeping = step
    events = [event for event in history.events_of(memory) if history.digest_of(event) not in added]
    if _fingerprint(memory) != fingerprint or "content" not in history.replay(events):
        return memory
    return history.rebuilt(without_unset({**memory, **bookkeeping}), events)


async def _apply_steps(store: Store, steps: list[list[Any]], apply_step: Callable[[Memory, list[Any]], Memory]) -> int:
    by_id = {step[0]: step for step in steps}
    return len(await edit(store, list(by_id), lambda memory: apply_step(memory, by_id[memory["id"]])))


def _fingerprint(memory: Memory) -> str:
    return labels.digest(json.dumps(memory, sort_keys=True))


async def _drop(store: Store, run_id: str) -> None:
    for prefix in f"{_CHANGES}{run_id}/", f"{format1.UNDO_NOTES}{run_id}/", _RUNS + run_id:
        await delete_entries(store, await store.state(prefix))
