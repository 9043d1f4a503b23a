"""The filters of a recall, as what a backend can apply and what is left for us to check."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import labels, times
from hanzo_recall.model.history import rewind
from hanzo_recall.model.memory import Kind, Memory
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
_OPERATORS = ("eq", "ne", "in", "exists", *_COMPARISONS)
_SYMBOLS = {">": "gt", ">=": "gte", "<": "lt", "<=": "lte", "!=": "ne", "=": "eq", "==": "eq"}
_MOST_CONDITIONS = 1_000
_OTHER_KINDS = labels.kind("document"), labels.kind("conversation")


class Comparison(NamedTuple):
    key: str
    holds: Callable[[Any, Any], bool]
    bound: Any


class Selection(NamedTuple):
    """Where `exact` is false, a caller must `admit` each record, and ask for more until it has enough."""

    where: Filter
    comparisons: Sequence[Comparison] = ()
    as_of: str | None = None
    then: Filter = Filter()
    """With `as_of`: the labels that the memory must have had then."""

    @property
    def exact(self) -> bool:
        return not self.comparisons and self.as_of is None

    def admit(self, memory: Memory) -> Memory | None:
        """The memory as it should be shown, or None if it is not wanted."""
        if self.as_of:
            past = rewind(memory, self.as_of)
            if past is None or not self.then.accepts(labels.of_memory(past)):
                return None
            memory = past
        for key, holds, bound in self.comparisons:
            value = memory.get("metadata", {}).get(key)
            items = value if isinstance(value, list) else [value]
            if not any(_kind(item) is _kind(bound) and holds(item, bound) for item in items):
                return None
        return memory


def select(
    scopes: Sequence[str] | None,
    *,
    tags: Sequence[str] = (),
    where: dict[str, Any] | None = None,
    since: str | None = None,
    until: str | None = None,
    as_of: str | None = None,
    forgotten: bool = False,
    kind: Kind | None = None,
    key: str | None = None,
) -> Selection:
    """Live memories in these scopes (None for all), or with `as_of` those that were live then."""
    if since and until and since > until:
        raise InvalidInput(f"since ({since}) is after until ({until}). Swap them.")
    wanted, comparisons = _conditions(where or {})
    wanted = wanted._replace(labels=(*wanted.labels, *map(labels.tag_spellings, tags)))
    if kind == "note":
        wanted = only_notes(wanted)
    elif kind:
        wanted = wanted.having(labels.kind(kind))
    if key:
        wanted = wanted.having(labels.key(key))
    last = min(filter(None, (until, as_of)), default=None)
    stored = (Filter(without=(labels.PURGED,)) if as_of else wanted._replace(live_at=times.now()))._replace(
        since=times.to_micros(since) if since else None, until=times.to_micros(last) if last else None
    )
    if forgotten:
        stored = stored._replace(live_at=None).having(labels.FORGOTTEN)
    if scopes is not None:
        stored = stored.having(*map(labels.scope, scopes))
    return Selection(stored, comparisons, as_of, wanted)


def only_notes(where: Filter) -> Filter:
    return where._replace(without=(*where.without, *_OTHER_KINDS))


def without_notes(where: Filter) -> Filter:
    return where.having(*_OTHER_KINDS)


async def narrowed(store: Store, selection: Selection) -> Selection:
    """The same selection, with the store leaving out the numbers that are clearly past a bound."""
    where = selection.where
    for key, holds, bound in () if selection.as_of else selection.comparisons:
        if _kind(bound) is float:
            edge = labels.band(key, bound)
            kept = [band for band in await store.tally([labels.bands(key)], where) if band == edge or holds(band, edge)]
            where = where.having(*kept) if len(kept) <= _MOST_CONDITIONS else where
    return selection._replace(where=where)


def _conditions(where: dict[str, Any]) -> tuple[Filter, list[Comparison]]:
    groups: list[tuple[str, ...]] = []
    without: list[str] = []
    comparisons = []
    for key, condition in where.items():
        for spelling, value in (condition if isinstance(condition, dict) else {"eq": condition}).items():
            name = _SYMBOLS.get(spelling, spelling.removeprefix("$"))
            values = [labels.field(key, item) for item in (value if isinstance(value, list) else [value])]
            if name == "eq":
                groups += [(each,) for each in values] or [(labels.has_field(key),)]
            elif name == "in":
                groups.append(tuple(values))
            elif name == "ne":
                without += values
            elif name == "exists" and value is False:
                without.append(labels.has_field(key))
            elif (name == "exists" and value is True) or (name in _COMPARISONS and _kind(value) in (float, str)):
                groups.append((labels.has_field(key),))
                comparisons += [Comparison(key, _COMPARISONS[name], value)] if name != "exists" else []
            else:
                raise InvalidInput(
                    f"where.{key[:60]}: {spelling[:60]!r} is unsupported with that value. Give a plain value,"
                    f' or operators such as {{"gt": 5}}. They are {", ".join(_OPERATORS)}.'
                )
    if sum(map(len, groups)) + len(without) > _MOST_CONDITIONS:
        raise InvalidInput(f"where names over {_MOST_CONDITIONS:,} values. Use fewer.")
    return Filter(tuple(groups), tuple(without)), comparisons


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)
