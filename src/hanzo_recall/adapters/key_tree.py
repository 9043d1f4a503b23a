"""Memories addressed by a path, which both adapters build on.

The path `("a", "b", "c")` under the root `r` is the memory with the key `r/a/b/c`. Its tags `r`, `r/a` and `r/a/b`
let the store list a folder.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from hanzo_recall.errors import InvalidInput, Unavailable
from hanzo_recall.model import limits
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.credentials import holds_credential
from hanzo_recall.model.results import RankedMemory, Result
from hanzo_recall.notices import Outage
from hanzo_recall.plugins.scanning import batches
from hanzo_recall.service.sync import SyncMemoryService

log = logging.getLogger(__name__)

Path = tuple[str, ...]
R = TypeVar("R", bound=Result)

# The separator, the escape itself, and what a tag would lose: commas, control characters and outer spaces.
_ESCAPED = re.compile(r"[%/,\x00-\x1f\x7f]|\A\s|\s\Z")
_SURROGATE = re.compile("[\ud800-\udfff]")


class KeyTree:
    def __init__(self, root: str, memory: SyncMemoryService | None, scope: str | None) -> None:
        self.memory = memory or SyncMemoryService()
        self._root = root
        self._plain_name = re.compile(rf"{re.escape(root)}(?:/[\w.-]*)*")
        self._scope = _default_scope(self.memory.caller) if scope is None else scope
        if not self._scope.strip() or self._scope == "*" or self._scope.endswith("/*"):
            raise InvalidInput(f"scope: {self._scope!r} is not one scope. Name the one to keep these memories in.")
        self._scopes()  # Raises now if the scope is `project` and there is none.

    def get(self, path: Path) -> RankedMemory | None:
        return next(iter(self._copies(path)), None)

    def under(self, folder: Path, expected: int = limits.RESULTS, **asked: Any) -> Iterator[tuple[Path, RankedMemory]]:
        """What lies in a folder, at any depth. `asked` are arguments of `recall`, and `expected` sizes its pages."""
        tag, limit, cursor = self._name(folder), min(max(expected, 1), limits.RESULTS), None
        if not _is_storable(tag):
            return
        scopes = self._scopes()
        while True:
            page = _unless_outage(self.memory.recall(scope=scopes, tags=[tag], limit=limit, cursor=cursor, **asked))
            for found in page["memories"]:
                # Anyone can put a tag on any memory, so the key decides where one belongs.
                if found.get("key", "").startswith(tag + "/") and (path := self._path(found["key"])):
                    yield path, found
            if not (cursor := page.get("cursor")):
                return
            limit = min(4 * limit, limits.RESULTS)

    def folders(self) -> list[Path]:
        """The folders below the root that directly hold a memory, going by the tags alone."""
        tags = _unless_outage(self.memory.overview(scope=self._scopes()))["tags"]
        counts = {path: count for tag, count in tags.items() if (path := self._path(tag)) is not None}
        direct = counts.copy()
        for path, count in counts.items():
            if path and path[:-1] in direct:
                direct[path[:-1]] -= count
        return [path for path, count in direct.items() if path and count > 0]

    def put(self, entries: Mapping[Path, Mapping[str, Any]]) -> None:
        """Save each entry, a dict of `remember`'s arguments, at its path. It supersedes a copy in an earlier scope."""
        for some in batches([self._arguments_for(path, entry) for path, entry in entries.items()]):
            _unless_outage(self.memory.remember_many(list(some)))

    def delete(self, paths: Iterable[Path]) -> None:
        self.forget(copy for path in paths for copy in self._copies(path))

    def forget(self, memories: Iterable[RankedMemory]) -> None:
        for ids in batches([each["id"] for each in memories]):
            _unless_outage(self.memory.forget(list(ids)))

    def refuse_credentials(self, value: object) -> None:
        """The service would redact one, and then the value would not come back as it was given."""
        if self.memory.config.redact and holds_credential(value):
            raise InvalidInput(
                "This holds a credential (a key, token or password), so nothing was saved."
                " Leave it out, or save where it can be found instead."
            )

    def _arguments_for(self, path: Path, entry: Mapping[str, Any]) -> dict[str, Any]:
        key = self._name(path)
        if not _is_storable(key) or len(path) > limits.TAGS:
            raise InvalidInput(
                f"A path, or a namespace with its key, must be valid Unicode of at most {limits.NAME_CHARS} characters"
                f" and {limits.TAGS} parts. Shorten it."
            )
        tags = [*accumulate([self._root, *map(_escaped, path[:-1])], "{}/{}".format), *entry.get("tags", ())]
        self.refuse_credentials([path, key, entry])
        return {**entry, "scope": self._scope, "key": key, "tags": tags}

    def _scopes(self) -> list[str]:
        """The scope that writes go to, then a project's earlier names. A project can be renamed at any time."""
        return list(self.memory.caller.reading(self._scope, inherited=False) or ())

    def _copies(self, path: Path) -> list[RankedMemory]:
        """The memories at a path, in the order of `_scopes`."""
        if not _is_storable(key := self._name(path)):
            return []
        scopes = self._scopes()
        found = _unless_outage(self.memory.recall(scope=scopes, key=key, limit=len(scopes)))["memories"]
        return sorted(found, key=lambda copy: scopes.index(copy["scope"]))

    def _name(self, path: Path) -> str:
        return "/".join([self._root, *map(_escaped, path)])

    def _path(self, name: str) -> Path | None:
        """The path that a key or tag stands for, if it is one of this tree's."""
        if self._plain_name.fullmatch(name):
            return tuple(name[len(self._root) :].split("/")[1:])
        path = tuple(map(unquote, name[len(self._root) :].split("/")[1:]))
        return path if self._name(path) == name else None


def _default_scope(caller: Caller) -> str:
    return "project" if caller.project and caller.home in caller.project.scopes else caller.home


def _escaped(part: str) -> str:
    return _ESCAPED.sub(lambda match: quote(match[0], safe=""), part)


def _is_storable(name: str) -> bool:
    return len(name) <= limits.NAME_CHARS and not _SURROGATE.search(name)


def _unless_outage(reply: R) -> R:
    """The frameworks have no place for notices. An outage is raised, so that it never looks like a missing item."""
    result: Result = reply
    for text in result.get("notices", ()):
        if isinstance(text, Outage):
            raise Unavailable(text)
        log.info("%s", text)
    return reply
