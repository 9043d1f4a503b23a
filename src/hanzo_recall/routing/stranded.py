"""Telling the user of memories that the primary lacks: in a former primary, or in a mirror that is ahead.

A small file lists this machine's former primaries and what was counted in each. So a start opens only a listed store,
and only the first time.
"""

import asyncio
import json
from contextlib import suppress
from typing import Any

from hanzo_recall.atomic import read_json_object, replacing
from hanzo_recall.background.runner import spawn
from hanzo_recall.errors import RecallError
from hanzo_recall.model.paths import data_folder
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.roles import Handles, Roles

_MOST_STORES = 100
_COUNT_SECONDS = 20
_UNKNOWN, _DISMISSED = -1, -2

Entry = dict[str, Any]
"""A store's `name`, `location` and config `file`; `lacking` says how many of its memories each other store lacks."""


def record_primary(roles: Roles) -> None:
    """Add the primary to the list. Its counts of zero are dropped, since its coming writes will make them wrong."""
    if roles.config.origin.folder and not (primary := roles.primary).basic:
        lacking = {key: count for key, count in _read().get(primary.key, {}).get("lacking", {}).items() if count}
        entry = {"name": primary.name, "location": primary.location, "file": _file_of(roles), "lacking": lacking}
        _update({primary.key: entry})


def record_mirror_ahead(mirror: Backend, primary: Backend, count: int) -> None:
    if count:
        entry = {"name": mirror.name, "location": mirror.location, "file": None, "lacking": {primary.key: count}}
        _update({mirror.key: entry | {"was": f"a mirror of {primary.name}"}})


async def notices(handles: Handles, roles: Roles, *, recount: bool = False) -> list[str]:
    """A notice for each store that holds memories which the primary lacks."""
    config, primary, lines = roles.config, roles.primary, []
    for key, entry in _candidates(roles).items():
        name, count = entry["name"], entry["lacking"].get(primary.key)
        configured = count != 0 and (other := handles.get(config, name)).key == key
        if configured and (count is None or recount):
            count = await _count(other, roles)
            _update({key: entry | {"lacking": entry["lacking"] | {primary.key: count}}})
        if count != 0 and (configured or (entry["file"] == _file_of(roles) and name not in config.enabled_backends)):
            amounts = {None: "may hold memories", _UNKNOWN: "may hold memories", 1: "holds 1 memory"}
            lines.append(
                f"{name} at {entry['location']} was {entry.get('was', 'the primary')}, and"
                f" {amounts.get(count) or f'holds {count:,} memories'} that {primary.name} lacks. To bring them,"
                f" {'' if configured else 'put its settings back and '}run `hanzo-recall use {primary.name}`."
                f" To leave them there, run `hanzo-recall disable {name}`."
            )
    return lines


def stores(handles: Handles, roles: Roles) -> list[Backend]:
    """The listed stores that the config still describes."""
    described = {key: handles.get(roles.config, entry["name"]) for key, entry in _candidates(roles).items()}
    return [backend for key, backend in described.items() if backend.key == key]


def unlist(backend: Backend) -> None:
    """Take a store off the list, once the primary has all of its memories."""
    _update({backend.key: None})


def dismiss(name: str, primary: Backend) -> None:
    """The user wants these memories left where they are."""
    named = {key: entry for key, entry in _read().items() if entry["name"] == name}
    _update({key: entry | {"lacking": entry["lacking"] | {primary.key: _DISMISSED}} for key, entry in named.items()})


def _candidates(roles: Roles) -> dict[str, Entry]:
    config, primary = roles.config, roles.primary
    return {
        key: entry
        for key, entry in (_read() if config.origin.folder and not primary.basic else {}).items()
        if entry["name"] != primary.name and not config.scopes_of(entry["name"])
        if entry["lacking"].get(primary.key) != _DISMISSED
    }


async def _count(other: Backend, roles: Roles) -> int:
    from hanzo_recall.routing.reconcile import count_stranded

    try:
        async with asyncio.timeout(_COUNT_SECONDS):
            return await count_stranded(other, roles.primary)
    except (RecallError, TimeoutError):
        return _UNKNOWN
    finally:
        if other not in roles.backends:
            spawn(other.close())


def _file_of(roles: Roles) -> str:
    origin = roles.config.origin
    return str(origin.fields.get("enabled_backends") or origin.explicit or "")


def _read() -> dict[str, Entry]:
    """By `Backend.key`."""
    saved = read_json_object(data_folder() / "stores" / "primaries.json")
    return listed if saved.get("format") == 1 and isinstance(listed := saved.get("stores"), dict) else {}


def _update(changes: dict[str, Entry | None]) -> None:
    listed = _read()
    if all(listed.get(key) == entry for key, entry in changes.items()):
        return
    kept = [(key, entry) for key, entry in listed.items() if key not in changes] + [*changes.items()]
    text = json.dumps({"format": 1, "stores": {key: entry for key, entry in kept[-_MOST_STORES:] if entry}})
    # It only serves a notice, so a home that cannot be written must not stop the store.
    with suppress(OSError):
        data_folder().mkdir(mode=0o700, exist_ok=True)
        (data_folder() / "stores").mkdir(mode=0o700, exist_ok=True)
        with replacing(data_folder() / "stores" / "primaries.json") as file:
            file.write(text.encode())
