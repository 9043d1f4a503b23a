"""LangGraph's filters on values and namespaces."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from hanzo_recall.adapters.langgraph_values import BOOKKEEPING, is_short
from hanzo_recall.errors import InvalidInput

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ("$eq", "$ne", *_ORDERINGS)


def check(wanted: Any) -> None:
    """Refuse an unknown operator, even if there is no item to try it on."""
    if _has_operators(wanted):
        if unknown := [name for name in wanted if name not in _OPERATORS]:
            raise InvalidInput(f"filter: Unsupported operator: {unknown[0]}. Use {', '.join(_OPERATORS)}.")
    elif isinstance(wanted, dict | list | tuple):
        for part in wanted.values() if isinstance(wanted, dict) else wanted:
            check(part)


def passes(value: Mapping[str, Any], conditions: Mapping[str, Any]) -> bool:
    return all(_matches(value.get(name), wanted) for name, wanted in conditions.items())


def as_where(conditions: Mapping[str, Any]) -> dict[str, Any]:
    """The conditions that the store can apply to metadata. It may let through more than `passes` does."""
    where: dict[str, dict[str, Any]] = {}
    for name, wanted in conditions.items():
        for sign, bound in wanted.items() if _has_operators(wanted) else [("$eq", wanted)]:
            if name == BOOKKEEPING or not is_short(bound):
                continue
            if sign == "$eq":
                # In Python, and so in LangGraph, True equals 1.
                where.setdefault(name, {})["in"] = [bool(bound), int(bound)] if bound in (0, 1) else [bound]
            elif sign in _ORDERINGS and _is_number(bound):
                where.setdefault(name, {})[sign] = bound
    return where


def namespace_matches(namespace: tuple[str, ...], side: str, pattern: tuple[str, ...]) -> bool:
    """Whether its `prefix` or `suffix` fits a pattern, in which `*` is any one label."""
    if side not in ("prefix", "suffix"):
        raise InvalidInput(f"Unsupported match type: {side}. Use prefix or suffix.")
    if len(namespace) < len(pattern):
        return False
    labels = namespace if side == "prefix" else namespace[len(namespace) - len(pattern) :]
    return all(wanted in ("*", label) for wanted, label in zip(pattern, labels, strict=False))


def _matches(item: Any, wanted: Any) -> bool:
    if _has_operators(wanted):
        return all(_holds(item, sign, bound) for sign, bound in wanted.items())
    if isinstance(wanted, dict):
        return isinstance(item, dict) and passes(item, wanted)
    if isinstance(wanted, list | tuple):
        return isinstance(item, list) and len(item) == len(wanted) and all(map(_matches, item, wanted))
    return bool(item == wanted)


def _holds(item: Any, sign: str, bound: Any) -> bool:
    if sign not in _ORDERINGS:
        return bool(item == bound) is (sign == "$eq")
    comparable = (_is_number(item) and _is_number(bound)) or (isinstance(item, str) and isinstance(bound, str))
    return comparable and _ORDERINGS[sign](item, bound)


def _has_operators(wanted: Any) -> bool:
    return isinstance(wanted, dict) and any(str(name).startswith("$") for name in wanted)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
