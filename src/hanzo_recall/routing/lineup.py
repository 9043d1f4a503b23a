"""Which backend has which role under a config."""

import asyncio
from typing import NamedTuple

from hanzo_recall.config import PluginConfig
from hanzo_recall.errors import ConfigError
from hanzo_recall.migrations import Migrator
from hanzo_recall.model import labels
from hanzo_recall.plugins.protocol import MemoryBackendPlugin
from hanzo_recall.plugins.registry import PluginRegistry
from hanzo_recall.routing.backend import GLANCE_SECONDS, Backend
from hanzo_recall.routing.tasks import spawn


class Lineup(NamedTuple):
    config: PluginConfig
    backends: list[Backend]
    """In the order of the config."""
    mirrors: list[Backend]
    owners: list[Backend]

    @property
    def primary(self) -> Backend:
        return self.backends[0]


class Pool:
    """One `Backend` for each name and settings, so that a change of config leaves the others open."""

    def __init__(self, registry: PluginRegistry) -> None:
        self.registry = registry
        self.migrator = Migrator()
        self.ever_enabled: set[str] = set()
        self._backends: dict[str, Backend] = {}

    def backend(self, config: PluginConfig, name: str) -> Backend:
        try:
            settings = config.settings_of(name)
        except ConfigError:  # Raised again when the backend is first used.
            settings = config.backend_configs[name]
        key = labels.digest(name, ascii(sorted(settings.items())))

        def make() -> MemoryBackendPlugin:
            return self.registry.create(name, config.settings_of(name), config.place(f"backend_configs.{name}"))

        if key not in self._backends:
            self._backends[key] = Backend(name, key, make, self.migrator)
        return self._backends[key]

    def lineup(self, config: PluginConfig) -> Lineup:
        names, place = config.enabled_backends, config.place("enabled_backends")
        if not names:
            raise ConfigError(f'{place} is empty. Add "sqlite" to it.')
        if config.scopes_of(names[0]):
            raise ConfigError(
                f"{place} starts with {names[0]}, which owns only some scopes. The first backend holds all the"
                ' others, so put one such as "sqlite" before it.'
            )
        backends = [self.backend(config, name) for name in names]
        owners = [each for each in backends if config.scopes_of(each.name)]
        return Lineup(config, backends, [each for each in backends[1:] if each not in owners], owners)

    def announce(self, lineup: Lineup) -> None:
        """Make the registry list the enabled backends that have started."""
        self.ever_enabled.update(lineup.config.enabled_backends)
        for backend in lineup.backends:
            if backend.plugin and backend.up:
                self.registry.activate(backend.name, backend.plugin, lineup.config.enabled_backends)

    async def start_ready_made(self, lineup: Lineup) -> None:
        """An instance that was registered costs no import, so it does not wait until it is needed."""
        for backend in lineup.backends[1:]:
            if self.registry.is_registered(backend.name):
                await asyncio.wait([spawn(backend.open())], timeout=GLANCE_SECONDS)
        self.announce(lineup)

    async def close(self, lineup: Lineup) -> None:
        """Close all, the enabled ones last and in reverse order."""
        for backend in reversed(dict.fromkeys([*lineup.backends, *self._backends.values()])):
            await backend.close()
            backend.failure = None
        for backend in lineup.backends:
            self.registry.disable_plugin(backend.name)
