"""The folders that this machine syncs a store through: which they are, their settings, and the lock on each."""

import asyncio
import json
import os
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from hanzo_recall.atomic import read_json_object, replacing
from hanzo_recall.background.lease import Busy, file_lock
from hanzo_recall.config import PluginConfig
from hanzo_recall.errors import InvalidInput, RecallError, Unavailable
from hanzo_recall.export_format import VERSION
from hanzo_recall.folder_sync import ledger
from hanzo_recall.folder_sync.exchange import NEWER, Exchange
from hanzo_recall.folder_sync.folder import Folder, Listing, id_on, is_newer
from hanzo_recall.model import labels, times
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.checkouts import fingerprint
from hanzo_recall.model.paths import sync_state_folder
from hanzo_recall.model.project import find_project
from hanzo_recall.model.results import SyncedFolder, SyncStatus
from hanzo_recall.model.scopes import Scopes
from hanzo_recall.notices import notice
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.state import get_entry

_MACHINE_KEY = "shared/sync-machine"
_LOCK_SECONDS = 120
_PURGE_LOCK_SECONDS = 20
_NAMED = 20


class Target(NamedTuple):
    """A folder and its settings. Where one is None, it is as in the last exchange through that folder."""

    path: Path
    scopes: Sequence[str] | None = None
    conversations: bool | None = None


class Seen(NamedTuple):
    """How an exchange left things. While none of it changes, there is nothing to do."""

    target: Target
    listing: Listing
    cursor: str | None


def configured(config: PluginConfig) -> list[Target]:
    targets = []
    for name, each in config.sync.items():
        path, file = config.sync_path(name), config.origin.fields.get(f"sync.{name}")
        in_project = file and file.parent == config.origin.folder and "project" in each.scopes
        scopes = fixed_scopes(path, each.scopes, Caller.working_in(config.origin.folder)) if in_project else each.scopes
        targets.append(Target(path, scopes, each.conversations))
    return targets


def fixed_scopes(path: Path, names: Sequence[str], caller: Caller) -> list[str]:
    """Names that mean the same wherever a later exchange runs. In a repository, `project` is that repository."""
    if find_project(path).repository:
        caller = caller._replace(aliases={**caller.aliases, "project": ["project"]})
    return list(caller.reading(names, inherited=False) or ["*"])


def _scopes(path: Path, names: Sequence[str]) -> Scopes:
    if "project" not in names:
        return Scopes(names)
    if not (project := find_project(path)).repository:
        raise InvalidInput(f"{path} is in no repository, so its scopes cannot hold `project`. Name the scope in full.")
    return Scopes([*project.scopes, *(name for name in names if name != "project")])


class FolderState:
    """One store's use of one folder. Its lock, ledger and last result are kept in the user's home."""

    def __init__(self, path: Path, machine: str) -> None:
        self.path, self.machine = path, machine
        self._stem = sync_state_folder() / f"{machine}-{_key(path)}"

    def file(self, suffix: str) -> Path:
        return self._stem.with_suffix(suffix)

    def lock(self, wait: float) -> AbstractAsyncContextManager[None]:
        return file_lock(self.file(".lock"), f"syncing through {self.path}", wait=wait)

    def folder(self, *, shared: bool = False) -> Folder:
        # A copy of the home folder has other fingerprints.
        return Folder(self.path, self.machine, labels.digest(ascii(fingerprint(self.file(".db"))))[:6], shared)

    def last(self) -> dict[str, Any]:
        return read_json_object(self.file(".json"))

    def update_last(self, **fields: Any) -> None:
        if (new := (last := self.last()) | {"folder": str(self.path)} | fields) != last:
            with replacing(self.file(".json")) as file:
                file.write(json.dumps(new).encode())


async def sync(store: Store, config: PluginConfig, target: Target, *, asked: bool = True) -> tuple[SyncedFolder, Seen]:
    """One exchange. One that was not `asked` for raises `Busy` at once if another process is at it."""
    state = FolderState(target.path, await _machine(store, create=True))
    async with state.lock(_LOCK_SECONDS if asked else 0):
        try:
            with _explained(state.path):
                return await _exchange(store, config, state, target, asked=asked)
        except RecallError as error:
            if not asked or state.last():
                state.update_last(problems=[str(error)])
            raise


async def sync_if_needed(store: Store, config: PluginConfig, target: Target, seen: Seen | None) -> Seen | None:
    """For the background. It takes no lock and writes nothing while neither the store nor the folder has changed."""
    if seen and seen.target == target:
        page = await store.changes(seen.cursor, 1)
        with suppress(OSError):
            if not (page.records or page.erased) and seen.listing == await asyncio.to_thread(
                Folder(target.path, "", "").listing
            ):
                return seen
    with suppress(Busy):
        return (await sync(store, config, target, asked=False))[1]
    return None


async def status(store: Store, config: PluginConfig) -> list[SyncStatus]:
    machine, automatic = await _machine(store), config.sync_folders()
    states = {state.path: state for state in (*(FolderState(path, machine) for path in automatic), *_used(machine))}
    rows: list[SyncStatus] = []
    for path, state in states.items():
        last, machines = state.last(), {}
        problems = last.get("problems", [])
        try:
            with _explained(path):
                machines = {
                    each["name"]: each["last_exchange"] for each in await asyncio.to_thread(state.folder().statuses)
                }
        except RecallError as error:
            problems = [str(error)]
        machines |= {machine: last["last_exchange"]} if "last_exchange" in last else {}
        rows.append(
            {
                "folder": str(path),
                "automatic": path in automatic,
                "scopes": last.get("scopes", []),
                "machines": [{"name": n, "last_exchange": at, "own": n == machine} for n, at in machines.items()],
                "problems": problems,
            }
        )
    return rows


async def withdraw(store: Store, ids: Sequence[str]) -> list[str]:
    """Take purged memories out of this machine's files, with no exchange. Returns what to tell the user."""
    remarks = []
    for state in _used(await _machine(store)):
        try:
            async with state.lock(_PURGE_LOCK_SECONDS):
                with _explained(state.path):
                    held = await asyncio.to_thread(_withdraw, state.folder(), set(ids))
        except RecallError as error:
            remarks.append(f"The text may still be in the sync folder {state.path}. {error}")
            continue
        if held is not None:
            remarks.append(_still_held(state.path, held))
    return remarks


def drop(path: Path) -> None:
    """Stop keeping track of a folder that no longer exists."""
    for file in sync_state_folder().glob(f"*-{_key(path)}.*"):
        file.unlink()


def _withdraw(folder: Folder, ids: set[str]) -> list[str] | None:
    """The files that hold one of the ids afterwards, or None if none did before."""
    folder.remove_drafts()
    held, found = [], False
    for name in sorted(folder.listing()):
        try:
            lines = folder.read(name)
        except OSError:
            continue  # Each exchange reports it.
        if len(kept := [line for line in lines if id_on(line) not in ids]) < len(lines):
            found = True
            if folder.is_own(name) and not any(map(is_newer, lines)):
                folder.write(name, kept)
            else:
                held.append(name)
    return held if found else None


async def _exchange(
    store: Store, config: PluginConfig, state: FolderState, target: Target, *, asked: bool
) -> tuple[SyncedFolder, Seen]:
    last = state.last()
    if state.path.is_file():
        raise InvalidInput(f"{state.path} is a file. Name a folder, or use import to read a file.")
    if not (last or state.path.parent.is_dir()):
        raise Unavailable(f"{state.path.parent} does not exist. Check the path, and that its drive is mounted.")
    # A folder that has gone may be on a drive that is not mounted.
    if asked or "last_exchange" not in last:
        state.path.mkdir(mode=0o700, exist_ok=True)
    names = target.scopes or last.get("scopes") or _first_scopes(state, config)
    scopes = _scopes(state.path, names)
    conversations = last.get("conversations", False) if target.conversations is None else target.conversations
    # Before any line is written, so that a purge finds this folder even if the exchange is cut short.
    state.update_last(scopes=list(names), conversations=conversations)
    settings = labels.digest(json.dumps([VERSION, sorted(scopes.patterns), conversations]))
    with ledger.opened(state.file(".db")) as index:
        folder = state.folder(shared=not scopes.everything)
        folder.remove_drafts()
        exchange = Exchange(store, folder, index, scopes, conversations=conversations)
        listing = await asyncio.to_thread(folder.listing)
        await exchange.run(listing, f"sync/{state.file('').name}/{folder.writer}", settings)
        holding = sorted({name for _, _, name in index.lines_with(list(exchange.purged))})
        held = index.held()
    # An exchange that changed nothing leaves a git repository clean, and gives a carrier nothing to copy.
    if exchange.wrote or exchange.received or not (state.path / folder.status_name).exists():
        await asyncio.to_thread(folder.write_status, limited=not scopes.everything)
    bad = sorted((file for file in exchange.files.values() if file.problem), key=lambda file: file.problem != NEWER)
    problems = [f"{state.path / file.name} {file.problem}" for file in bad[:_NAMED]]
    problems += [f"{len(bad) - _NAMED:,} more files have problems."] if bad[_NAMED:] else []
    state.update_last(last_exchange=times.to_text(times.now()), problems=problems)
    if holding:
        notice(_still_held(state.path, holding))
    if held:
        notice(
            f"Held back from {state.path} for a credential in some version: {held:,}. `hanzo-recall tidy` lists them."
        )
    for scope, count in exchange.outside.most_common(3):
        notice(f"{state.path} has lines in the scope {scope}, which is not synced. Left out: {count:,}.")
    result: SyncedFolder = {
        "folder": str(state.path),
        "machine": state.machine,
        "scopes": list(names),
        "conversations": conversations,
        "received": exchange.received,
        "sent": exchange.sent,
        "held_back": held,
        "problems": problems,
    }
    stamps = {name: file.stamp or listing[name] for name, file in exchange.files.items()}
    return result, Seen(target, stamps, exchange.cursor)


def _first_scopes(state: FolderState, config: PluginConfig) -> list[str]:
    """Everything, unless the folder looks like a team's. There, a forgotten option would give it all away."""
    untrusted = config.origin.ignored and state.path.is_relative_to(config.origin.ignored.parent.resolve())
    if untrusted or any(each["limited"] for each in state.folder().statuses()):
        raise InvalidInput(
            f"{state.path} seems to be shared for some scopes only, so nothing was synced. Name them, as with"
            " `--scope project`, or give `--scope '*'` to write all your memories there."
        )
    return ["*"]


def _still_held(path: Path, names: Sequence[str]) -> str:
    files = ", ".join(str(path / name) for name in names[:_NAMED])
    files += f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
    others = f" It is still in {files}, until their machines have synced after this one." if names else ""
    return (
        f"The purged text has left this machine's files in {path}.{others}"
        " Git history keeps it, as do the old versions in a service such as Dropbox."
    )


async def _machine(store: Store, *, create: bool = False) -> str:
    """The name of this machine's subfolder. It is kept in the store, so that two stores never share one."""
    if not (name := await get_entry(store, _MACHINE_KEY) or "") and create:
        host = re.sub(r"[^a-z0-9]+", "-", platform.node().partition(".")[0].lower()).strip("-")[:30]
        await store.swap_state(_MACHINE_KEY, None, f"{host or 'machine'}-{os.urandom(4).hex()}")
        return await _machine(store)
    return name


def _key(path: Path) -> str:
    return labels.digest(ascii(str(path)))


def _used(machine: str) -> list[FolderState]:
    found = map(read_json_object, sorted(sync_state_folder().glob(f"{machine}-*.json"))) if machine else ()
    return [FolderState(Path(each["folder"]), machine) for each in found if each]


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"The sync folder {path} cannot be used ({error.strerror}). No memory was removed. Check that its drive is"
            " mounted and writable, then sync again. If it is gone for good, run `hanzo-recall sync FOLDER --no-auto`."
        ) from error
