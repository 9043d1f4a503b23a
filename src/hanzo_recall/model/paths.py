"""Where the user's config, stores and other files are kept."""

from pathlib import Path

DATA_FOLDER = "~/.hanzo"


def data_folder() -> Path:
    return Path(DATA_FOLDER).expanduser()


def sqlite_uri(path: Path) -> str:
    """SQLite takes no host name in a URI, so the server of a Windows share goes into the path."""
    uri = path.absolute().as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def sync_state_folder() -> Path:
    return data_folder() / "sync"
