"""A set of scopes, given by names and patterns."""

from collections.abc import Collection, Iterable

from hanzo_recall.model import labels
from hanzo_recall.model.record import Filter


class Scopes:
    """Scope names and patterns: `team/*` stands for all under `team/`, and `*` for every scope."""

    def __init__(self, patterns: Iterable[str], without: tuple[str, ...] = ()) -> None:
        """A record with a label of `without` is not covered, whatever its scope."""
        self._without = without
        self.patterns = tuple(dict.fromkeys(patterns))
        self._labels = None if "*" in self.patterns else frozenset(map(labels.scope, self.patterns))

    @property
    def everything(self) -> bool:
        return self._labels is None

    def __contains__(self, scope: object) -> bool:
        return isinstance(scope, str) and self.cover(labels.of_scope(scope))

    def cover(self, record_labels: Collection[str]) -> bool:
        if any(label in record_labels for label in self._without):
            return False
        return self._labels is None or not self._labels.isdisjoint(record_labels)

    def narrow(self, where: Filter) -> Filter:
        """The same filter, passing only records in these scopes."""
        if self._without:
            where = where.lacking(*self._without)
        if self._labels is None:
            return where
        where = where._replace(labels=tuple(map(_blind_to_hidden_versions, where.labels)))
        if any(self._labels.issuperset(group) for group in where.labels):
            return where
        return where.having(*sorted(self._labels))


def _blind_to_hidden_versions(group: tuple[str, ...]) -> tuple[str, ...]:
    """A filter on former labels also passes every moved memory, so no count reveals what one had in a hidden scope."""
    return (*group, labels.RELOCATED) if group and group[-1].startswith(labels.FORMER) else group
