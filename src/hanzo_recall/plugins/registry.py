"""Which backends exist in this process, which are enabled, and which have started."""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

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
        self._active: dict[str, MemoryBackendPlugin] = {}

    def names(self) -> list[str]:
        """Every backend that could be enabled. It imports none."""
        return sorted({*self._registered, *catalog.offered()})

    def register_plugin(self, plugin: MemoryBackendPlugin) -> None:
        """Offer a ready instance. It takes the place of an entry point with the same name."""
        self._registered[_checked(plugin).name] = plugin

    def enable_plugin(self, name: str) -> bool:
        """False if the name is unknown or already active. Raises if its package cannot be imported."""
        if name in self._active or name not in self.names():
            return False
        self.activate(name, self.create(name))
        return True

    def disable_plugin(self, name: str) -> bool:
        return self._active.pop(name, None) is not None

    def get_active_plugins(self) -> list[MemoryBackendPlugin]:
        """In the order in which they were enabled."""
        return list(self._active.values())

    def activate(self, name: str, plugin: MemoryBackendPlugin, order: Sequence[str] = ()) -> None:
        """`order` is that of the config, since backends start in any."""
        self._active[name] = plugin
        self._active = {each: self._active[each] for each in (*order, *self._active) if each in self._active}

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
            raise stray(error, f"{name} failed to start") from error


async def start(plugin: MemoryBackendPlugin) -> None:
    """Start a backend. If that fails, close what it had opened."""
    try:
        await plugin.initialize()
    except BaseException as error:
        await asyncio.shield(stop(plugin))
        if isinstance(error, RecallError) or not isinstance(error, Exception):
            raise
        raise stray(error, f"{plugin.name} failed to start") from error


async def stop(plugin: MemoryBackendPlugin) -> None:
    """Close a backend. A failure is logged, so that the others still close."""
    try:
        await plugin.shutdown()
    except Exception:
        log.exception("%s failed to shut down", plugin.name)


def stray(error: Exception, what: str) -> BackendError:
    """Any exception of a plugin's as one of ours, without the password that an address in it may hold."""
    kind = Unavailable if isinstance(error, ConnectionError | TimeoutError) else BackendError
    said = re.sub(r"(?<=://)\S*@", "", repr(error))
    return kind(f"{what}: {said}. Run `hanzo-recall doctor`.")


def _checked(plugin: Any) -> MemoryBackendPlugin:
    if missing := [member for member in _MEMBERS if not hasattr(plugin, member)]:
        raise InvalidInput(f"{type(plugin).__name__} is not a backend. Add {', '.join(missing)} to it.")
    checked: MemoryBackendPlugin = plugin
    return checked
