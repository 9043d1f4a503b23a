"""What the caller should know about an answer that is less than whole, such as a scope that was down."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current: ContextVar[list[str] | None] = ContextVar("notices", default=None)


def notice(text: str) -> None:
    """Add a line to the reply of the operation in progress."""
    gathered = _current.get()
    if gathered is not None and text not in gathered:
        gathered.append(text)


@contextmanager
def gathering() -> Iterator[list[str]]:
    gathered: list[str] = []
    token = _current.set(gathered)
    try:
        yield gathered
    finally:
        _current.reset(token)
