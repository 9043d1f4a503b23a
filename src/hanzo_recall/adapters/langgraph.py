"""A LangGraph store whose items are ordinary memories."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, islice
from typing import Any

from hanzo_recall.adapters import langgraph_filters as filters
from hanzo_recall.adapters import langgraph_values as values
from hanzo_recall.adapters.extras import needs_extra
from hanzo_recall.adapters.key_tree import KeyTree, Path
from hanzo_recall.errors import Conflict, InvalidInput, NotFound
from hanzo_recall.model import times
from hanzo_recall.model.results import RankedMemory
from hanzo_recall.service.sync import SyncMemoryService

with needs_extra("langgraph"):
    from langgraph.store.base import (
        BaseStore,
        GetOp,
        Item,
        ListNamespacesOp,
        Op,
        PutOp,
        Result,
        SearchItem,
        SearchOp,
        TTLConfig,
        tokenize_path,
        validate_op_namespace,
    )

# A refresh gives a little more time than is due, so that reads in quick succession do not each write.
_TTL_SLACK = 1.01
_LONGEST_TTL_MINUTES = 1_000 * 365 * 24 * 60


class RecallStore(BaseStore):
    """With no arguments, it uses the user's config and the default scope. Any thread or event loop may call it."""

    supports_ttl = True

    def __init__(
        self, memory: SyncMemoryService | None = None, *, scope: str | None = None, ttl: TTLConfig | None = None
    ) -> None:
        self._tree = KeyTree("langgraph", memory, scope)
        self.memory = self._tree.memory
        self.ttl_config = ttl

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, reads see the state before the batch, and the last put of a key wins."""
        results: list[Result] = []
        puts: dict[Path, PutOp] = {}
        for op in ops:
            validate_op_namespace(op)
            if isinstance(op, PutOp):
                puts[*op.namespace, op.key] = op
            results.append(None if isinstance(op, PutOp) else self._read(op))
        self._tree.put({path: self._entry(op) for path, op in puts.items() if op.value is not None})
        self._tree.delete(path for path, op in puts.items() if op.value is None)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return self._get(op)
        if not isinstance(op, SearchOp | ListNamespacesOp):
            raise InvalidInput(f"Unknown operation type: {type(op).__name__}. Use those of langgraph.store.base.")
        if min(op.limit, op.offset) < 0:
            raise InvalidInput("limit and offset cannot be negative. Give 0 or more.")
        return self._search(op) if isinstance(op, SearchOp) else self._namespaces(op)

    def _get(self, op: GetOp) -> Item | None:
        if not (found := self._tree.get(path := (*op.namespace, op.key))):
            return None
        if op.refresh_ttl:
            self._refresh(found)
        return Item(**_item_fields(path, found, _value_of(found)))

    def _search(self, op: SearchOp) -> list[SearchItem]:
        page = list(islice(self._matches(op), op.offset, op.offset + op.limit))
        for _, found, _ in page if op.refresh_ttl else ():
            self._refresh(found)
        return [SearchItem(**_item_fields(path, found, value), score=found.get("score")) for path, found, value in page]

    def _matches(self, op: SearchOp) -> Iterator[tuple[Path, RankedMemory, dict[str, Any]]]:
        """Those that the query finds, best first, and then all the others, newest first."""
        folder, conditions, expected = tuple(op.namespace_prefix), op.filter or {}, op.offset + op.limit
        filters.check(list(conditions.values()))
        where = filters.as_where(conditions) or None
        # After a person's edit, an item's metadata may no longer say what its text does.
        edited = self._tree.under(folder, edited=True) if where else ()
        if any(filters.passes(_value_of(found), conditions) for _, found in edited):
            where = None
        query = (op.query or "").strip()
        ranked = self._tree.under(folder, expected, where=where, query=query) if query else ()
        seen = set()
        for path, found in chain(ranked, self._tree.under(folder, expected, where=where)):
            if path not in seen and filters.passes(value := _value_of(found), conditions):
                seen.add(path)
                yield path, found, value

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        found = {
            namespace[: op.max_depth]
            for namespace in self._tree.folders()
            if all(filters.namespace_matches(namespace, *condition) for condition in op.match_conditions or ())
        }
        # Any memory may have a tag that looks like a namespace.
        real = (namespace for namespace in sorted(found) if any(self._tree.under(namespace, 1)))
        return list(islice(real, op.offset, op.offset + op.limit))

    def _entry(self, op: PutOp) -> dict[str, Any]:
        value = dict(op.value or {})
        values.check_json(value)
        self._tree.refuse_credentials(value)
        entry = values.encode(value, _indexed_fields(op, value), op.ttl)
        if op.ttl is None:
            return entry
        if not 0 <= op.ttl <= _LONGEST_TTL_MINUTES:
            raise InvalidInput("ttl: must be minutes, from 0 to 1,000 years. For no expiry, give None.")
        return entry | {"expires_at": _in_minutes(op.ttl)}

    def _refresh(self, found: RankedMemory) -> None:
        ttl = values.bookkeeping_of(found.get("metadata", {})).get("ttl")
        if not (ttl and "expires_at" in found) or times.canonical(found["expires_at"]) >= _in_minutes(ttl):
            return
        # A write that comes between has set an expiry of its own, which stands.
        with suppress(Conflict, NotFound):
            present = self.memory.get(found["id"], limit=1)
            if present.get("expires_at") == found["expires_at"]:
                self.memory.update(found["id"], expires_at=_in_minutes(ttl * _TTL_SLACK), if_version=present["version"])


def _indexed_fields(op: PutOp, value: dict[str, Any]) -> set[str]:
    """The top-level fields that the paths in `index` lead into."""
    if op.index is None:
        return set(value)
    firsts = [token for path in op.index or () for token in tokenize_path(path)[:1]]
    if "$" in firsts or "*" in firsts:
        return set(value)
    # `{a,b.c}` selects several paths.
    paths = [path.strip() for token in firsts for path in token.strip("{}").split(",")]
    return {token for path in paths for token in tokenize_path(path)[:1]}


def _value_of(found: RankedMemory) -> dict[str, Any]:
    return values.decode(found["content"], found.get("metadata", {}))


def _item_fields(path: Path, found: RankedMemory, value: dict[str, Any]) -> dict[str, Any]:
    created = datetime.fromisoformat(found["created_at"])
    updated = datetime.fromisoformat(found["updated_at"]) if "updated_at" in found else created
    return {"namespace": path[:-1], "key": path[-1], "value": value, "created_at": created, "updated_at": updated}


def _in_minutes(minutes: float) -> str:
    return times.to_text(times.now() + round(minutes * 60 * times.SECOND))
