"""Warnings that go out with a reply, such as that a scope's server was down and its memories are missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current: ContextVar[list[str] | None] = ContextVar("notices", default=None)


class Outage(str):
    """A notice that a backend did not answer, so that the reply may lack some memories."""


def notice(text: str) -> None:
    """Add a line to the reply of the operation in progress."""
    gathered = _current.get()
    if gathered is not None and text not in gathered:
        gathered.append(text)


@contextmanager
def gathering() -> Iterator[list[str]]:
    """Collect the notices that are raised inside the block."""
    gathered: list[str] = []
    token = _current.set(gathered)
    try:
        yield gathered
    finally:
        _current.reset(token)
