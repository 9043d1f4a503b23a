"""Where the user's config, stores and other files are kept."""

from pathlib import Path

DATA_FOLDER = "~/.hanzo"


def data_folder() -> Path:
    return Path(DATA_FOLDER).expanduser()


def sync_state_folder() -> Path:
    return data_folder() / "sync"
