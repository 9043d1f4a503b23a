"""Starts the enabled backends, and says which store answers."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from hanzo_recall.config import PluginConfig
from hanzo_recall.errors import ConfigError, RecallError, Unsupported
from hanzo_recall.model import labels, times
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins import registry as plugins
from hanzo_recall.plugins.protocol import RECORDS, MemoryBackendPlugin, RecordBackend, Store

Progress = Callable[[int, int], None]


class Router:
    def __init__(self, config: PluginConfig, registry: plugins.PluginRegistry) -> None:
        self.config = config
        self._registry = registry
        self._primary: MemoryBackendPlugin | None = None
        self._starting = asyncio.Lock()

    async def start(self) -> None:
        """Start what has not started. Every operation calls this first, so it is cheap once all is up."""
        if self._primary:
            return
        async with self._starting:
            if self._primary:
                return
            if not self.config.enabled_backends:
                raise ConfigError(f'{self.config.place("enabled_backends")} is empty. Add "sqlite" to it.')
            name = self.config.enabled_backends[0]
            place = self.config.place(f"backend_configs.{name}")
            plugin = await asyncio.to_thread(self._registry.create, name, self.config.settings_of(name), place)
            await plugins.start(plugin)
            self._registry.activate(name, plugin)
            self._primary = plugin

    async def stop(self) -> None:
        primary, self._primary = self._primary, None
        if primary:
            await plugins.stop(primary)
            self._registry.disable_plugin(primary.name)

    def follow(self) -> None:
        """Turn on the background work of a long-lived server."""

    @property
    def basic(self) -> MemoryBackendPlugin | None:
        """The primary, if it has only the six members."""
        return None if isinstance(self._primary, Store) else self._primary

    @property
    def store(self) -> Store:
        if not isinstance(self._primary, Store):
            raise Unsupported(
                f"This needs the {RECORDS!r} capability, which the backend {self.config.enabled_backends[0]}"
                " lacks. It only stores content with metadata and searches it. Enable sqlite to do more."
            )
        return self._primary

    async def report(self) -> list[dict[str, Any]]:
        """Each known backend's role, capabilities, health, count and lag. It does not raise."""
        rows = [{"name": name, "role": "off"} for name in self._registry.names()]
        return [await self._health(row["name"]) if row["name"] in self.config.enabled_backends else row for row in rows]

    async def _health(self, name: str) -> dict[str, Any]:
        row: dict[str, Any] = {"name": name, "role": "primary", "health": "ok"}
        try:
            await self.start()
            row["capabilities"] = self._primary.capabilities if self._primary else []
            if isinstance(self._primary, RecordBackend):
                counts = await self._primary.tally([labels.CURRENT], Filter(live_at=times.now()))
                row |= {"location": self._primary.location, "count": sum(counts.values()), "lag": 0}
        except RecallError as error:
            row |= {"health": "down", "error": str(error)}
        return row

    async def enable(self, name: str, settings: Mapping[str, Any] | None, progress: Progress | None) -> None:
        raise Unsupported("Edit enabled_backends in the config.")

    async def disable(self, name: str) -> None:
        raise Unsupported("Edit enabled_backends in the config.")

    async def use(self, name: str, progress: Progress | None) -> None:
        raise Unsupported("Edit enabled_backends in the config.")

    async def toggle(self, name: str, *, on: bool) -> None:
        """`enable` or `disable` for a model, which may pick only among backends that the user configured."""
        raise Unsupported("Edit enabled_backends in the config.")
