"""Noticing edits of the config files, and keeping out those that cannot be used."""

import asyncio
from time import monotonic

from hanzo_recall.config import PluginConfig, files
from hanzo_recall.errors import RecallError
from hanzo_recall.routing.backend import Backend
from hanzo_recall.routing.roles import Handles

_RETRY_SECONDS = 2


class ConfigWatch:
    def __init__(self, handles: Handles, config: PluginConfig) -> None:
        self._handles = handles
        self._next_retry = 0.0
        self.accept(config)

    def accept(self, config: PluginConfig) -> None:
        self._origin, self._stamp = config.origin, config.origin.stamp
        self._awaited: Backend | None = None
        self.notices = list(self._origin.notices)

    async def changed(self) -> bool:
        """An edit that was kept out because its primary did not start counts as new once that answers."""
        if self._awaited and monotonic() > self._next_retry:
            self._next_retry = monotonic() + _RETRY_SECONDS
            if await self._awaited.probe() is not None:
                self._stamp = []
        return files.stamp(self._origin) != self._stamp

    async def reread(self, working: Backend | None) -> PluginConfig | None:
        """The new config, if there is a usable one. A primary that is `working` gives way only to one that starts."""
        if (stamp := files.stamp(self._origin)) == self._stamp:
            return None
        self._stamp, self._awaited = stamp, None
        try:
            config = await asyncio.to_thread(files.load_config, self._origin.explicit, self._origin.folder)
            if working and (primary := self._handles.roles(config).primary) is not working:
                self._awaited = primary
                await primary.open_durable()
        except RecallError as error:
            refused = f"The last edit of the config is not in effect, and the last good one still is. {error}"
            self.notices = [*self._origin.notices, refused]
            return None
        self.accept(config)
        return config
