"""Importing a framework that may not be installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from hanzo_recall.plugins.installing import refresh, uv_command


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Add the command that installs the extra to any `ImportError` from the block."""
    refresh()
    try:
        yield
    except ImportError as error:
        message = f"This adapter needs the extra hanzo-recall[{extra}] ({error}). Run `{uv_command(extra)}`."
        raise ImportError(message, name=error.name) from error
