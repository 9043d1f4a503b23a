"""A conversation in which messages were edited or retried is a tree. The user sees one branch of it."""

from collections.abc import Callable, Mapping
from typing import Any


def shown_branch(parents: Mapping[Any, Any], leaf: Any, time_of: Callable[[Any], Any]) -> list[Any]:
    """The keys from the root down to `leaf`. If that is unknown, down to the latest leaf."""
    if leaf not in parents:
        inner = set(parents.values())
        leaf = max((key for key in reversed(list(parents)) if key not in inner), key=time_of, default=None)
    upwards: dict[Any, None] = {}
    while leaf in parents and leaf not in upwards:
        upwards[leaf] = None
        leaf = parents[leaf]
    return list(reversed(upwards))
