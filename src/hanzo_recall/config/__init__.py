"""Settings, and the files that they come from."""

from hanzo_recall.config.files import load_config
from hanzo_recall.config.settings import PluginConfig

__all__ = ["PluginConfig", "load_config"]
