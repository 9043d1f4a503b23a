"""Importing a framework that may not be installed."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hanzo_recall.plugins.installing import refresh, requirements


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Add the command that installs the extra to any `ImportError` from the block."""
    refresh()
    try:
        yield
    except ImportError as error:
        command = shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements(extra)])
        raise ImportError(
            f"This adapter needs the extra hanzo-recall[{extra}] ({error}). Run `{command}`.", name=error.name
        ) from error
