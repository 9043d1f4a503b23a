"""One caller's verdicts and runs, as entries in the store's state. They hold no memory's text."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence

from hanzo_recall.errors import InvalidInput, NotFound
from hanzo_recall.model import labels, times
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches
from hanzo_recall.plugins.state import delete_entries
from hanzo_recall.writing import undoing
from hanzo_recall.writing.editing import Change

KEPT_RUNS = 20
"""How many runs can be undone."""


def named_run(run: str | None) -> str:
    """The given run's name, or a new one. Names sort by time."""
    if run and not re.fullmatch(r"[0-9a-f]{15}", run):
        raise InvalidInput("run: give the one from an earlier reply, or leave it out to start a new run.")
    return run or f"{times.now() // 1000:011x}{os.urandom(2).hex()}"


class Journal:
    def __init__(self, unguarded: Store, caller_name: str) -> None:
        """It takes the store without a token's guard, which forbids all use of the state."""
        self._unguarded = unguarded
        self._runs, self._kept = (f"shared/tidy/{labels.digest(caller_name)}/{part}/" for part in ("runs", "kept"))

    async def kept(self) -> set[str]:
        """The names of the findings that were judged fine as they are."""
        return {key.removeprefix(self._kept) for key in await self._unguarded.state(self._kept)}

    async def record(self, run: str, events: Sequence[Change], kept: str | None = None) -> None:
        """Record the events that a verdict added, or the finding that it kept. A new run takes the oldest's place."""
        if not await self._unguarded.state(f"{self._runs}{run}/"):
            runs = await self._by_run()
            for old in sorted(runs, reverse=True)[KEPT_RUNS - 1 :]:
                await delete_entries(self._unguarded, runs[old])
        for some in batches(events) or [[]]:
            await self._unguarded.swap_state(f"{self._runs}{run}/{os.urandom(6).hex()}", None, json.dumps(some))
        if kept:
            await self._unguarded.swap_state(self._kept + kept, None, run)

    async def undo(self, store: Store, run: str | None, by: str) -> tuple[str, int]:
        """Take back a run, or the last one, with one more change to each memory. Later changes stand."""
        runs = await self._by_run()
        if (run := run or max(runs, default="")) not in runs:
            raise NotFound(f"There is no such run of tidy to undo. The last {KEPT_RUNS} can be undone, each once.")
        changes = {tuple(each) for text in runs[run].values() for each in json.loads(text)}
        ids = sorted({memory_id for memory_id, _, _ in changes})
        count = await undoing.undo(store, ids, lambda id, event: (id, event["clock"], event["at"]) in changes, by)
        kept = {key: text for key, text in (await self._unguarded.state(self._kept)).items() if text == run}
        await delete_entries(self._unguarded, kept | runs[run])
        return run, count

    async def _by_run(self) -> dict[str, dict[str, str]]:
        runs: dict[str, dict[str, str]] = defaultdict(dict)
        for key, text in (await self._unguarded.state(self._runs)).items():
            runs[key.removeprefix(self._runs).rpartition("/")[0]][key] = text
        return runs
