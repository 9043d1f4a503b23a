"""The Claude Code plugin beside `connect`: where both are set up, the plugin's part steps back."""

from hanzo_recall.clients.connect import CLIENTS, NAME, read_settings
from hanzo_recall.clients.hook_config import hooked_events, hooks_file

_CLIENT = "claude-code"


def is_enabled() -> bool:
    plugins = read_settings(hooks_file(_CLIENT)).get("enabledPlugins", {})
    return any(on for name, on in plugins.items() if name.startswith(f"{NAME}@"))


def server_is_connected() -> bool:
    return CLIENTS[_CLIENT].entry() is not None


def hook_is_connected(event: str) -> bool:
    return event in hooked_events(_CLIENT, read_settings(hooks_file(_CLIENT)))
