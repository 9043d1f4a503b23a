"""Migrating a store, through the record protocol alone, so that it works on anyone's backend.

The state entry `FORMAT_1_FENCE` is both the store's format and what stops servers of format 1: they take it for the
fence of a newer release, and refuse to write. It is set first, and holds the progress until the last record is done.
Every write is a compare-and-set, so several processes may migrate at once, and any of them may be killed.
"""

import asyncio
import json
from pathlib import Path
from typing import Any, Literal

from hanzo_recall.errors import BackendError, NeedsMigration
from hanzo_recall.model import labels
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import FENCE, FORMAT, FORMAT_1_FENCE, Store
from hanzo_recall.plugins.scanning import Progress
from hanzo_recall.plugins.state import get_entry

_DONE = json.dumps({"format": FORMAT})
_PAGE = 2_000
_LOCAL_ADVICE = "The first tool call such as recall migrates it, and so does `hanzo-recall migrate`."
_SHARED_ADVICE = (
    "Run `hanzo-recall migrate`. If others share this store, first have them upgrade: older servers cannot use it"
    " afterwards."
)


class Migrator:
    """Decides which of a service's stores may be migrated as they open."""

    def __init__(self) -> None:
        self.reach: Literal["none", "local", "all"] = "local"
        """Others may share a store on a server, so by default that waits until the user asks."""
        self.progress: Progress | None = None
        self.migrated: list[str] = []

    async def prepare(self, store: Store, name: str, location: str) -> None:
        local = Path(location).is_absolute()
        allowed = self.reach == "all" or (self.reach == "local" and local)
        advice = _LOCAL_ADVICE if local else _SHARED_ADVICE
        if await ensure_format(store, f"{name} at {location}", allowed=allowed, advice=advice, progress=self.progress):
            self.migrated.append(name)


async def ensure_format(
    store: Store,
    name: str,
    *,
    allowed: bool,
    advice: str = _SHARED_ADVICE,
    progress: Progress | None = None,
) -> bool:
    """Bring a store that has just opened to the present format, and return whether it had an older one.

    Unless that is `allowed`, an older store is left as it is, with `NeedsMigration`. An empty one is always allowed.
    """
    migrated, done = False, 0
    while (text := await get_entry(store, FORMAT_1_FENCE)) != _DONE:
        entry: dict[str, Any] = json.loads(text) if text else {"format": 1}
        if entry["format"] > FORMAT:
            raise BackendError(f"{name} was migrated by a newer hanzo-recall, and was left as it is. Upgrade.")
        if entry["format"] < FORMAT:
            empty = not (await store.scan(Filter(), 1) or await store.state("shared/") or text)
            if not (allowed or empty):
                raise NeedsMigration(
                    f"{name} holds memories in format 1, and this hanzo-recall uses format {FORMAT}. {advice}"
                )
            await store.swap_state(FORMAT_1_FENCE, text, json.dumps({"format": FORMAT, "fence": text, "before": None}))
            continue
        page = await store.scan(Filter(), _PAGE, tuple(entry["before"]) if entry["before"] else None)
        if page and not allowed:
            raise NeedsMigration(f"The migration of {name} is not finished. Run `hanzo-recall migrate` to finish it.")
        # If another process finished meanwhile, the page may hold new records, which must not be converted.
        if await get_entry(store, FORMAT_1_FENCE) == text and await _advance(store, text or "", entry, page):
            migrated, done = migrated or bool(page), done + len(page)
            # An embedded store never waits, and a server must go on answering its client.
            await asyncio.sleep(0.002)
            if progress:
                progress(done, max(done, sum((await store.tally([labels.STATES], Filter())).values())))
    return migrated


async def _advance(store: Store, text: str, entry: dict[str, Any], page: list[Record]) -> bool:
    """Convert a page, or finish after the last one. False if another process came between."""
    if not page:
        # A mirror, or a primary that had handed over, stays one. Until now that would have refused our writes.
        if entry["fence"]:
            await store.swap_state(FENCE, None, json.dumps(json.loads(entry["fence"]) | {"format": FORMAT}))
            for recorded in (await store.state(f"{FORMAT_1_FENCE}/recorded")).values():
                await store.swap_state(f"{FENCE}/recorded", None, recorded)
        return await store.swap_state(FORMAT_1_FENCE, text, _DONE)
    from hanzo_recall.migrations.records import upgrade_records

    if not await upgrade_records(store, page):
        return False
    return await store.swap_state(
        FORMAT_1_FENCE, text, json.dumps(entry | {"before": (page[-1].created_at, page[-1].id)})
    )
