"""One caller's verdicts and runs, as notes in the store's state. They hold no memory's text."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence

from hanzo_recall.errors import NotFound
from hanzo_recall.model import history, labels, times
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches
from hanzo_recall.writing.editing import edit

KEPT_RUNS = 20
"""How many runs can be undone."""


def new_run() -> str:
    """These sort by time."""
    return f"{times.now() // 1000:011x}{os.urandom(2).hex()}"


class Journal:
    def __init__(self, notes: Store, caller_name: str) -> None:
        """`notes` is not guarded, since a token may not read or write the state itself."""
        self._notes = notes
        self._runs, self._kept = (f"shared/tidy/{labels.digest(caller_name)}/{part}/" for part in ("runs", "kept"))

    async def kept(self) -> set[str]:
        """The names of the findings that were judged fine as they are."""
        return {key.removeprefix(self._kept) for key in await self._notes.state(self._kept)}

    async def record(self, run: str, events: Sequence[tuple[str, int]], kept: str | None = None) -> None:
        """Note the events that a verdict added, each as a memory's id and a clock, or the finding that it kept."""
        for some in batches(events) or [[]]:
            await self._notes.swap_state(f"{self._runs}{run}/{os.urandom(6).hex()}", None, json.dumps(some))
        if kept:
            await self._notes.swap_state(self._kept + kept, None, run)

    async def begin(self) -> str:
        """A new run, which takes the place of the oldest."""
        runs = await self._by_run()
        for run in sorted(runs, reverse=True)[KEPT_RUNS - 1 :]:
            await self._drop(runs[run])
        return new_run()

    async def undo(self, store: Store, run: str | None, by: str) -> tuple[str, int]:
        """Take back a run, or the last one, with one more change to each memory. Later changes stand."""
        runs = await self._by_run()
        if (run := run or max(runs, default="")) not in runs:
            raise NotFound(f"There is no such run of tidy to undo. The last {KEPT_RUNS} can be undone, each once.")
        clocks = defaultdict(set)
        for memory_id, clock in (event for text in runs[run].values() for event in json.loads(text)):
            clocks[memory_id].add(clock)
        changed = await edit(store, list(clocks), lambda memory: history.reverted(memory, clocks[memory["id"]], by))
        await self._drop({key: text for key, text in (await self._notes.state(self._kept)).items() if text == run})
        await self._drop(runs[run])
        return run, len(changed)

    async def _by_run(self) -> dict[str, dict[str, str]]:
        runs: dict[str, dict[str, str]] = defaultdict(dict)
        for key, text in (await self._notes.state(self._runs)).items():
            runs[key.removeprefix(self._runs).rpartition("/")[0]][key] = text
        return runs

    async def _drop(self, notes: dict[str, str]) -> None:
        for key, text in notes.items():
            await self._notes.swap_state(key, text, None)
