"""The scopes that a token may use."""

from collections.abc import Iterable
from typing import NamedTuple

from hanzo_recall.model import labels
from hanzo_recall.model.caller import Caller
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


class Grants(NamedTuple):
    private: str
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    admin: bool = False
    """May change backends. It opens no scope."""

    @property
    def writable(self) -> Scopes:
        return Scopes((self.private, f"{self.private}/global", f"{self.private}/session", *self.write))

    @property
    def readable(self) -> Scopes:
        return Scopes((*self.writable.patterns, *self.read))

    def caller(self, name: str, salt: str) -> Caller:
        """A stateless server knows no repository and no session, so the token has its own scope for each word.

        That includes `global`, unless it was granted: agents are told to save there what holds everywhere.
        """
        everywhere = [f"{self.private}/global", *(["global"] if "global" in self.readable else [])]
        aliases = {
            "private": [self.private],
            "project": [self.private],
            "session": [f"{self.private}/session"],
            "global": ["global"] if "global" in self.writable else everywhere,
        }
        return Caller(self.private, self.readable.patterns, aliases, name, admin=self.admin, salt=salt)
