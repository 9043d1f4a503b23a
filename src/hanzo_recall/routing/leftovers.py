"""Memories that a hand edit left in a backend which is no longer the primary.

A small file lists the stores that have been a primary on this machine. Only those are ever opened to look,
and once, so that no start waits for an import, or connects to a default address, on a guess.
"""

import asyncio
import json
from contextlib import suppress
from typing import Any

from hanzo_recall.config.settings import home
from hanzo_recall.errors import RecallError
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.lineup import Lineup, Pool
from hanzo_recall.routing.tasks import spawn

_MOST_STORES = 100
_COUNT_SECONDS = 20
_UNKNOWN, _DISMISSED = -1, -2

Ledger = dict[str, dict[str, Any]]
"""By `Backend.key`: its name, its location, the config file, and how many of its memories each other store lacks."""


async def survey(pool: Pool, lineup: Lineup, *, afresh: bool = False) -> list[str]:
    """Note the present primary, and tell of former ones that hold memories which it lacks."""
    config, primary, stores, told = lineup.config, lineup.primary, _read(), []
    if not config.origin.folder or primary.basic:
        return []
    file, verdicts = _file_of(lineup), stores.get(primary.key, {}).get("lacking", {})
    # It is about to take writes, so no other store can be said to lack nothing any more.
    lacking = {key: count for key, count in verdicts.items() if count}
    changes = {primary.key: {"name": primary.name, "location": primary.location, "file": file, "lacking": lacking}}
    for key, entry in stores.items():
        name, count = entry["name"], entry["lacking"].get(primary.key)
        if name == primary.name or count in (0, _DISMISSED) or config.scopes_of(name):
            continue
        former = pool.backend(config, name)
        if former.key == key and (count is None or afresh):
            count = await _count(former, lineup)
            changes[key] = entry | {"lacking": entry["lacking"] | {primary.key: count}}
        if count != 0 and (former.key == key or (entry["file"] == file and name not in config.enabled_backends)):
            told.append(_tell(lineup, entry, count or _UNKNOWN, configured=former.key == key))
    _update(changes)
    return told


def former_primaries(pool: Pool, lineup: Lineup) -> list[Backend]:
    """Those that the config still describes."""
    config, stores = lineup.config, _read() if lineup.config.origin.folder else {}
    names = {entry["name"] for entry in stores.values() if not config.scopes_of(entry["name"])}
    described = [pool.backend(config, name) for name in sorted(names - {lineup.primary.name})]
    return [
        each
        for each in described
        if each.key in stores and stores[each.key]["lacking"].get(lineup.primary.key) != _DISMISSED
    ]


def strike(former: Backend) -> None:
    """It has handed over all that it holds."""
    _update({former.key: None})


def dismiss(name: str, primary: Backend) -> None:
    """The user wants these memories left where they are."""
    named = {key: entry for key, entry in _read().items() if entry["name"] == name}
    _update({key: entry | {"lacking": entry["lacking"] | {primary.key: _DISMISSED}} for key, entry in named.items()})


async def _count(former: Backend, lineup: Lineup) -> int:
    from hanzo_recall.routing.merging import count_surplus

    try:
        async with asyncio.timeout(_COUNT_SECONDS):
            return await count_surplus(former, lineup.primary)
    except (RecallError, TimeoutError):
        return _UNKNOWN
    finally:
        if former not in lineup.backends:
            spawn(former.close())


def _tell(lineup: Lineup, entry: dict[str, Any], count: int, *, configured: bool) -> str:
    name, primary = entry["name"], lineup.primary.name
    holds = {_UNKNOWN: "may hold memories", 1: "holds 1 memory"}.get(count, f"holds {count:,} memories")
    first = "put its settings back and " if not configured else ""
    return (
        f"{name} at {entry['location']} was the primary, and {holds} that {primary} lacks. To bring them, {first}run"
        f" `hanzo-recall use {primary}`. To leave them there, run `hanzo-recall disable {name}`."
    )


def _file_of(lineup: Lineup) -> str:
    origin = lineup.config.origin
    return str(origin.fields.get("enabled_backends") or origin.explicit or "")


def _read() -> Ledger:
    with suppress(OSError, ValueError, KeyError, TypeError):
        found = json.loads((home() / "stores" / "primaries.json").read_bytes())
        if found["format"] == 1:
            return dict(found["stores"])
    return {}


def _update(changes: dict[str, Any]) -> None:
    stores = _read()
    if all(stores.get(key) == entry for key, entry in changes.items()):
        return
    from hanzo_recall.atomic import replacing

    kept = [(key, entry) for key, entry in stores.items() if key not in changes] + [*changes.items()]
    text = json.dumps({"format": 1, "stores": {key: entry for key, entry in kept[-_MOST_STORES:] if entry}})
    # It only serves a hint, so a home that cannot be written must not stop the store.
    with suppress(OSError):
        home().mkdir(mode=0o700, exist_ok=True)
        (home() / "stores").mkdir(mode=0o700, exist_ok=True)
        with replacing(home() / "stores" / "primaries.json") as file:
            file.write(text.encode())
