"""A set of scopes, given by names and patterns."""

from collections.abc import Iterable

from hanzo_recall.model import labels
from hanzo_recall.model.record import Filter


class Scopes:
    """Scope names and patterns: `team/*` stands for all under `team/`, and `*` for every scope."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(dict.fromkeys(patterns))
        self._labels = None if "*" in self.patterns else frozenset(map(labels.scope, self.patterns))

    @property
    def everything(self) -> bool:
        return self._labels is None

    def __contains__(self, scope: str) -> bool:
        return self.cover(labels.of_scope(scope))

    def cover(self, record_labels: Iterable[str]) -> bool:
        return self._labels is None or not self._labels.isdisjoint(record_labels)

    def narrow(self, where: Filter) -> Filter:
        """The same filter, passing only records in these scopes."""
        if self._labels is None or any(self._labels.issuperset(group) for group in where.labels):
            return where
        return where.having(*sorted(self._labels))
