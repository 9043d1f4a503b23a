"""A cache of a store's terms, for `Store.vocabulary`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

_GROUPED_BY = 3


class Vocabulary:
    """Terms are loaded by their first character. The backend then adds those of each later write."""

    def __init__(self) -> None:
        self.loaded: set[str] = set()
        self._terms: defaultdict[str, set[str]] = defaultdict(set)
        """Each term is under its first character, and also under its first few."""

    def missing(self, prefixes: Iterable[str]) -> set[str]:
        return {prefix[0] for prefix in prefixes} - self.loaded

    def add(self, tokens: Iterable[str], loaded: Iterable[str] = ()) -> None:
        """`loaded` has the characters whose terms are all among `tokens`. A token with a space is no term."""
        self.loaded.update(loaded)
        for token in tokens:
            if " " not in token:
                self._terms[token[0]].add(token)
                self._terms[token[:_GROUPED_BY]].add(token)

    def starting(self, prefixes: Sequence[str]) -> set[str]:
        found: set[str] = set()
        for prefix in prefixes:
            group = prefix[:_GROUPED_BY] if len(prefix) >= _GROUPED_BY else prefix[0]
            terms = self._terms.get(group, ())
            found.update(terms if group == prefix else [term for term in terms if term.startswith(prefix)])
        return found
