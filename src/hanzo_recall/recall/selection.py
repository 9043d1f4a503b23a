"""The filters of a recall, as what a backend can apply and what is left for us to check."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import bands, labels, times
from hanzo_recall.model.history import rewind
from hanzo_recall.model.memory import Kind, Memory
from hanzo_recall.model.record import Filter
from hanzo_recall.model.scopes import Scopes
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
_MOST_NARROWED = 8
# This many memories are quicker to check than to narrow further.
_FEW = 32
_OTHER_KINDS = labels.kind("document"), labels.kind("conversation")

_Group = tuple[tuple[str, ...], tuple[str, ...]]
"""Labels of which a memory must have one, and those whose `labels.former` it has if only an earlier version did."""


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
    scopes_then: Scopes = Scopes(["*"])

    @property
    def exact(self) -> bool:
        return not self.comparisons and self.as_of is None

    def admit(self, memory: Memory) -> Memory | None:
        """The memory as it should be shown, or None if it is not wanted."""
        if self.as_of:
            past = rewind(memory, self.as_of)
            if past is None or past["scope"] not in self.scopes_then:
                return None
            if (self.then.labels or self.then.without) and not self.then.accepts(labels.of_memory(past)):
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
    groups, without, comparisons = _conditions(where or {})
    groups += [(spellings, spellings[:1]) for spellings in map(labels.tag_spellings, tags)]
    exact = [labels.kind(kind)] if kind and kind != "note" else []
    groups += [((label,), (label,)) for label in (*exact, *([labels.key(key)] if key else []))]
    wanted = Filter(tuple(group for group, _ in groups), (*without, *(_OTHER_KINDS if kind == "note" else ())))
    if scopes is not None:
        groups.append((in_scopes := tuple(map(labels.scope, scopes)), in_scopes))
    if as_of:
        stored = Filter(tuple((*now, *map(labels.former, past)) for now, past in groups), (labels.PURGED,))
    else:
        stored = Filter(tuple(now for now, _ in groups), wanted.without, times.now())
    last = min(filter(None, (until, as_of)), default=None)
    stored = stored._replace(
        since=times.to_micros(since) if since else None, until=times.to_micros(last) if last else None
    )
    if forgotten:
        stored = stored._replace(live_at=None).having(labels.FORGOTTEN)
    selection = Selection(stored, comparisons, as_of, wanted)
    return selection._replace(scopes_then=Scopes(scopes)) if as_of and scopes is not None else selection


def only_notes(where: Filter) -> Filter:
    return where.lacking(*_OTHER_KINDS)


def without_notes(where: Filter) -> Filter:
    return where.having(*_OTHER_KINDS)


async def narrowed(store: Store, selection: Selection) -> Selection:
    """The same selection, with the store leaving out the values that are clearly past a bound."""
    where = selection.where
    for comparison in selection.comparisons[:_MOST_NARROWED]:
        if (kept := await _passing_bands(store, selection.where, comparison)) is not None:
            changed = [labels.former(labels.has_field(comparison.key))] if selection.as_of else []
            where = where.having(*kept, *changed)
    return selection._replace(where=where)


async def _passing_bands(store: Store, where: Filter, comparison: Comparison) -> list[str] | None:
    """Bands that hold every value that passes, and few others. The band with the bound is split while it is large."""
    key, holds, bound = comparison
    passing: list[str] = []
    kept = None
    for siblings, edge in bands.path(key, bound):
        counts = await store.tally([siblings], where)
        passing += (band for band in counts if band.endswith(bands.UNSORTED) or holds(band, edge))
        if len(passing) > _MOST_CONDITIONS:
            break
        undecided = edge.endswith(bands.PARTIAL) and edge in counts
        passing = [band for band in passing if band != edge] if undecided else passing
        kept = [*passing, *[edge] * undecided]
        if counts.get(edge, 0) <= _FEW:
            break
    return kept


def _conditions(where: dict[str, Any]) -> tuple[list[_Group], list[str], list[Comparison]]:
    groups: list[_Group] = []
    without: list[str] = []
    comparisons = []
    for key, condition in where.items():
        field = (labels.has_field(key),)
        for spelling, value in (condition if isinstance(condition, dict) else {"eq": condition}).items():
            name = _SYMBOLS.get(spelling, spelling.removeprefix("$"))
            values = [labels.field(key, item) for item in (value if isinstance(value, list) else [value])]
            if name == "eq":
                groups += [((each,), field) for each in values] or [(field, field)]
            elif name == "in":
                groups.append((tuple(values), field))
            elif name == "ne":
                without += values
            elif name == "exists" and value is False:
                without += field
            elif (name == "exists" and value is True) or (name in _COMPARISONS and _kind(value) in (float, str)):
                groups.append((field, field))
                comparisons += [Comparison(key, _COMPARISONS[name], value)] if name != "exists" else []
            else:
                raise InvalidInput(
                    f"where.{key[:60]}: {spelling[:60]!r} is unsupported with that value. Give a plain value,"
                    f' or operators such as {{"gt": 5}}. They are {", ".join(_OPERATORS)}.'
                )
    if sum(len(group) for group, _ in groups) + len(without) > _MOST_CONDITIONS:
        raise InvalidInput(f"where names over {_MOST_CONDITIONS:,} values. Use fewer.")
    return groups, without, comparisons


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)
