"""The service's side of folder sync. Without a sync folder, none of that package is imported."""

from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from hanzo_recall.config import PluginConfig
from hanzo_recall.errors import InvalidInput, RecallError
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.paths import sync_state_folder
from hanzo_recall.model.results import SyncedFolder, SyncStatus
from hanzo_recall.notices import notice
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.routing.router import Router

if TYPE_CHECKING:
    from hanzo_recall.folder_sync.folders import Seen

_CHECK_SECONDS = 5.0
_RETRY_SECONDS = 30.0


async def sync(
    store: Store,
    config: PluginConfig,
    caller: Caller,
    folder: str | None,
    scopes: Sequence[str] | None,
    conversations: bool | None,
) -> list[SyncedFolder]:
    from hanzo_recall.folder_sync import folders

    targets = folders.configured(config)
    if folder:
        if "://" in folder or "\0" in folder:
            raise InvalidInput("folder: name a folder on this machine, which something else copies to the others.")
        path = Path(folder).expanduser().resolve()
        given = folders.Target(path, scopes and folders.fixed_scopes(path, scopes, caller), conversations)
        [target] = targets = [each for each in targets if each.path == path][-1:] or [given]
        if given.scopes not in (None, target.scopes) or conversations not in (None, target.conversations):
            raise InvalidInput(f"The config has other settings for {path}. Change them there, or add --auto.")
    elif not targets or scopes or conversations is not None:
        waiting = config.origin.notices if config.origin.ignored else []
        raise InvalidInput(" ".join(["Name a folder, as in `hanzo-recall sync ~/Dropbox/recall`.", *waiting]))
    done, failures = list[SyncedFolder](), list[RecallError]()
    for target in targets:
        try:
            done.append((await folders.sync(store, config, target))[0])
        except RecallError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return done


async def status(store: Store, config: PluginConfig) -> list[SyncStatus]:
    if not (config.sync or sync_state_folder().exists()):
        return []
    from hanzo_recall.folder_sync import folders

    return await folders.status(store, config)


async def withdraw(router: Router, caller: Caller, ids: Sequence[str]) -> None:
    """After a purge: take the text out of this machine's sync files, and say where it still is."""
    if ids and sync_state_folder().exists():
        from hanzo_recall.folder_sync import folders

        remarks = await folders.withdraw(router.store, ids)
        for remark in remarks if caller.admin else ():
            notice(remark)


class BackgroundSync:
    """A job for the runner. A folder that fails holds up no other, and `status` shows its error."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._seen: dict[Path, Seen | None] = {}
        self._retry_at: dict[Path, float] = {}

    async def __call__(self) -> float:
        if self._router.config.sync:
            from hanzo_recall.folder_sync import folders

            await self._router.start()
            store, config = self._router.store, self._router.config
            for target in folders.configured(config):
                if monotonic() >= self._retry_at.get(target.path, 0):
                    try:
                        seen = self._seen.pop(target.path, None)
                        self._seen[target.path] = await folders.sync_if_needed(store, config, target, seen)
                    except RecallError:
                        self._retry_at[target.path] = monotonic() + _RETRY_SECONDS
        return _CHECK_SECONDS
