"""A memory server for AI agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hanzo_recall.config import PluginConfig
    from hanzo_recall.errors import RecallError
    from hanzo_recall.plugins.protocol import MemoryBackendPlugin
    from hanzo_recall.plugins.registry import PluginRegistry
    from hanzo_recall.service import MemoryService
    from hanzo_recall.service.sync import SyncMemoryService

__all__ = ["MemoryBackendPlugin", "MemoryService", "PluginConfig", "PluginRegistry", "RecallError", "SyncMemoryService"]

_MODULES = {
    "MemoryBackendPlugin": "plugins.protocol",
    "MemoryService": "service",
    "PluginConfig": "config",
    "PluginRegistry": "plugins.registry",
    "RecallError": "errors",
    "SyncMemoryService": "service.sync",
}


def __getattr__(name: str) -> Any:
    # Every command imports this package first, so it loads nothing until asked.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
