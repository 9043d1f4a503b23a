"""Which backends exist in this process, which are enabled, and which have started."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from hanzo_recall.addresses import without_logins
from hanzo_recall.errors import BackendError, InvalidInput, RecallError, Unavailable
from hanzo_recall.plugins import catalog
from hanzo_recall.plugins.protocol import MemoryBackendPlugin

log = logging.getLogger(__name__)

_MEMBERS = ("name", "capabilities", "initialize", "shutdown", "store_memory", "retrieve_memory")


class PluginRegistry:
    """`settings_of` gives the constructor arguments of a backend that is found by entry point."""

    def __init__(self, settings_of: Callable[[str], Mapping[str, Any]] = lambda name: {}) -> None:
        self._settings_of = settings_of
        self._registered: dict[str, MemoryBackendPlugin] = {}
        self.enabled: list[str] = []
        """The one record of what is enabled, in order. A service keeps its config equal to it."""
        self.instances: dict[str, MemoryBackendPlugin] = {}
        """By name. A service adds a backend once it has started it."""
        self.on_change: Callable[[list[str]], None] = lambda names: None
        """Is given the new `enabled` before a change, and raises to refuse it."""

    def names(self) -> list[str]:
        """Every backend that could be enabled. It imports none."""
        return sorted({*self._registered, *catalog.offered()})

    def register_plugin(self, plugin: MemoryBackendPlugin) -> None:
        """Offer a ready instance. It takes the place of an entry point with the same name."""
        self._registered[_checked(plugin).name] = plugin

    def enable_plugin(self, name: str) -> bool:
        """False if the name is unknown or already enabled. Raises if its package cannot be imported."""
        if name in self.enabled or name not in self.names():
            return False
        self.instances[name] = self.create(name)
        self._change([*self.enabled, name])
        return True

    def disable_plugin(self, name: str) -> bool:
        """False if it was not enabled. Raises if it is the primary of a running service."""
        if name not in self.enabled:
            return False
        self._change([each for each in self.enabled if each != name])
        self.instances.pop(name, None)
        return True

    def get_active_plugins(self) -> list[MemoryBackendPlugin]:
        """In the order in which they were enabled."""
        return [self.instances[name] for name in self.enabled if name in self.instances]

    def is_registered(self, name: str) -> bool:
        return name in self._registered

    def create(
        self, name: str, settings: Mapping[str, Any] | None = None, place: str | None = None
    ) -> MemoryBackendPlugin:
        """The registered instance, or a new one. It is neither started nor enabled."""
        if name in self._registered:
            return self._registered[name]
        settings = self._settings_of(name) if settings is None else settings
        try:
            return _checked(catalog.build(catalog.load(name), settings, place or f"backend_configs.{name}"))
        except RecallError:
            raise
        except Exception as error:  # The constructor is anyone's code.
            raise as_backend_error(error, f"{name} failed to start") from error

    def _change(self, names: list[str]) -> None:
        self.on_change(names)
        self.enabled = names


async def start(plugin: MemoryBackendPlugin, prepare: Callable[[], Awaitable[None]]) -> None:
    """Start a backend, then `prepare` it. If either fails, close what it had opened."""
    try:
        await plugin.initialize()
        await prepare()
    except BaseException as error:
        await asyncio.shield(stop(plugin))
        if isinstance(error, RecallError) or not isinstance(error, Exception):
            raise
        raise as_backend_error(error, f"{plugin.name} failed to start") from error


async def stop(plugin: MemoryBackendPlugin) -> None:
    """Close a backend. A failure is logged, so that the others still close."""
    try:
        await plugin.shutdown()
    except Exception:
        log.exception("%s failed to shut down", plugin.name)


def as_backend_error(error: Exception, what: str) -> BackendError:
    """Any exception of a plugin's as one of ours, without the password that an address in it may hold."""
    kind = Unavailable if isinstance(error, ConnectionError | TimeoutError) else BackendError
    return kind(f"{what}: {without_logins(repr(error))}. Run `hanzo-recall doctor`.")


def _checked(plugin: Any) -> MemoryBackendPlugin:
    if missing := [member for member in _MEMBERS if not hasattr(plugin, member)]:
        raise InvalidInput(f"{type(plugin).__name__} is not a backend. Add {', '.join(missing)} to it.")
    checked: MemoryBackendPlugin = plugin
    return checked
