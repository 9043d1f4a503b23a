"""Which backend has which role under a config."""

from typing import NamedTuple

from hanzo_recall.config import PluginConfig
from hanzo_recall.errors import ConfigError
from hanzo_recall.migrations import Migrator
from hanzo_recall.model import labels
from hanzo_recall.plugins.protocol import MemoryBackendPlugin
from hanzo_recall.plugins.registry import PluginRegistry
from hanzo_recall.routing.backend import Backend


class Roles(NamedTuple):
    config: PluginConfig
    backends: list[Backend]
    """In the order of the config."""
    mirrors: list[Backend]
    owners: list[Backend]

    @property
    def primary(self) -> Backend:
        return self.backends[0]


class Handles:
    """One `Backend` for each name and settings, so that a change of config leaves the others open."""

    def __init__(self, registry: PluginRegistry) -> None:
        self.migrator = Migrator()
        self._registry = registry
        self._backends: dict[str, Backend] = {}

    def get(self, config: PluginConfig, name: str) -> Backend:
        try:
            settings = config.settings_of(name)
        except ConfigError:  # Raised again when the backend is first used.
            settings = config.backend_configs[name]
        key = labels.digest(name, ascii(sorted(settings.items())))

        def make() -> MemoryBackendPlugin:
            return self._registry.create(name, config.settings_of(name), config.place(f"backend_configs.{name}"))

        if key not in self._backends:
            self._backends[key] = Backend(name, key, make, self.migrator)
        return self._backends[key]

    def roles(self, config: PluginConfig) -> Roles:
        names, place = config.enabled_backends, config.place("enabled_backends")
        if not names:
            raise ConfigError(f'{place} is empty. Add "sqlite" to it.')
        if config.scopes_of(names[0]):
            raise ConfigError(
                f"{place} starts with {names[0]}, which owns only some scopes. The first backend holds all the"
                ' others, so put one such as "sqlite" before it.'
            )
        backends = [self.get(config, name) for name in names]
        owners = [each for each in backends if config.scopes_of(each.name)]
        return Roles(config, backends, [each for each in backends[1:] if each not in owners], owners)

    async def close(self, roles: Roles) -> None:
        """Close all, the enabled ones last and in reverse order."""
        for backend in reversed(dict.fromkeys([*roles.backends, *self._backends.values()])):
            await backend.close()
            backend.failure = None
