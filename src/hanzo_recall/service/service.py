"""The operations that every interface calls. Each returns JSON data."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, cast

from hanzo_recall.errors import Forbidden, InvalidInput, NotFound
from hanzo_recall.model import labels, results, times
from hanzo_recall.model.fields import (
    Content,
    EndTime,
    Ids,
    JsonObject,
    Limit,
    Links,
    Name,
    Objects,
    Phrasings,
    Query,
    Scope,
    Scopes,
    StrictScopes,
    StrictTags,
    Tags,
    Text,
    Time,
    TimeOrBlank,
    Version,
)
from hanzo_recall.model.memory import Kind, Memory
from hanzo_recall.model.packing import stated_at, unpack
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches, pages
from hanzo_recall.recall import paging
from hanzo_recall.recall.browsing import count_by_day
from hanzo_recall.recall.detail import detail, history_page
from hanzo_recall.recall.selection import select
from hanzo_recall.service import basic, bulk, saving, syncing
from hanzo_recall.service.correcting import check_successor, similar_to
from hanzo_recall.service.curating import Curating
from hanzo_recall.service.operation import check_each, operation
from hanzo_recall.service.redacting import redact_arguments, redacting
from hanzo_recall.service.reviewing import Reviewing
from hanzo_recall.writing import editing, moving, retiring
from hanzo_recall.writing.editing import existing

# A backend's count, lag, place and errors reveal scopes that a caller may not see.
_PUBLIC_FIELDS = ("name", "role", "health", "capabilities")


class MemoryService(Curating, Reviewing):
    @operation
    async def remember(
        self,
        content: Content,
        *,
        scope: Scope | None = None,
        tags: Tags | None = None,
        metadata: JsonObject | None = None,
        thread: Text | None = None,
        created_at: Time | None = None,
        expires_at: Time | None = None,
        pinned: bool = False,
        supersedes: Ids | None = None,
        key: Name | None = None,
        kind: Kind | None = None,
    ) -> results.RememberResult:
        """Save a memory. A repeat returns the stored one's id. `similar` lists what it may correct.

        Saving again under a `key` makes a new version of the memory that has it.
        """
        given = {
            "content": content,
            "scope": scope,
            "tags": tags,
            "metadata": metadata,
            "thread": thread,
            "created_at": created_at,
            "expires_at": expires_at,
            "pinned": pinned,
            "supersedes": supersedes,
            "key": key,
            "kind": kind,
        }
        [(saved, record)] = await self._save([given])
        similar = []
        if record:
            store, repeat = await self.store(), "repeat" in saved
            similar = await similar_to(store, self.meaning, record, repeat=repeat, by=self.caller.name)
        return cast(results.RememberResult, {**saved, "similar": similar})

    @operation
    async def remember_many(self, memories: Objects) -> results.RememberManyResult:
        """Save memories in one write. Each is a dict of `remember`'s arguments. If one is refused, none is saved."""
        items = check_each(MemoryService.remember, memories, "memories")
        return {"saved": [saved for saved, _ in await self._save(items)]}

    @operation
    async def recall(
        self,
        query: Query | None = None,
        *,
        also: Phrasings | None = None,
        limit: Limit = 10,
        scope: Scopes | None = None,
        tags: Tags | None = None,
        where: JsonObject | None = None,
        since: Time | None = None,
        until: EndTime | None = None,
        as_of: EndTime | None = None,
        kind: Kind | None = None,
        key: Name | None = None,
        cursor: Query | None = None,
        explain: bool = False,
        whole: bool = False,
        forgotten: bool = False,
        edited: bool = False,
    ) -> results.RecallResult:
        """Find memories by a plain question, best first. With no query, list them, newest first.

        `forgotten` looks among those that can be restored, and `edited` among those whose text or metadata was updated
        since they were last saved. Python always gets whole memories; over HTTP and on the command line, long ones are
        shortened unless `whole` is set.
        """
        phrasings = [text for text in (query, *(also or ())) if text and text.strip()]
        filters: dict[str, Any] = {
            "tags": tags or (),
            "where": where,
            "since": since,
            "until": until,
            "as_of": as_of,
            "kind": kind,
            "key": key,
        }
        if (
            (plugin := await self._basic())
            and phrasings
            and basic.covers(scope)
            and not (forgotten or edited or any(filters.values()))
        ):
            return {"memories": await basic.retrieve(plugin, " ".join(phrasings), limit, cursor)}
        store = await self.store()
        selection = select(self.caller.reading(scope), forgotten=forgotten, **filters)
        if edited:
            selection = selection._replace(where=selection.where.having(labels.EDITED))
        page = await paging.page(store, self.meaning, phrasings, selection, limit=limit, cursor=cursor, explain=explain)
        return cast(results.RecallResult, page)

    @operation
    async def get(self, id: Name, *, limit: Limit | None = None, cursor: Name | None = None) -> results.MemoryDetail:
        """One memory, whole, with its history and links. A `limit` gives only the last so many changes."""
        store = await self.store()
        _, memory = await _visible(store, id)
        return cast(results.MemoryDetail, history_page(await detail(store, memory), limit, cursor))

    @operation
    @redacting
    async def update(
        self,
        id: Name,
        *,
        content: Content | None = None,
        scope: Scope | None = None,
        tags: Tags | None = None,
        metadata: JsonObject | None = None,
        thread: Text | None = None,
        created_at: Time | None = None,
        expires_at: TimeOrBlank | None = None,
        pinned: bool | None = None,
        links: Links | None = None,
        kind: Kind | None = None,
        supersedes: Ids | None = None,
        if_version: Version | None = None,
    ) -> results.MemoryDetail:
        """Replace the fields that are given; an empty value clears one. The old values stay in the history.

        `supersedes` names memories that this one replaces. With `if_version`, it is refused if the memory has
        changed since that version.
        """
        given = {
            "content": content,
            "scope": scope and self.caller.writing(scope),
            "tags": tags,
            "metadata": metadata,
            "thread": thread,
            "created_at": created_at,
            "expires_at": expires_at,
            "pinned": pinned,
            "links": links,
            "kind": kind,
        }
        changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        if not (changes or supersedes):
            raise InvalidInput(f"There is nothing to change. Give one of: {', '.join(given)}, supersedes.")
        store = await self.store()
        stored, before = await _visible(store, id)
        await existing(store, [link["id"] for link in links or ()])
        if supersedes:
            await check_successor(store, before, supersedes)
        vectors = next(iter(await self.meaning.of_memories([content]) or ()), None) if content else None
        after = await editing.update(
            store, before, changes, self.caller.name, vectors=vectors, if_version=if_version, stored=stored
        )
        superseded = {}
        if supersedes:
            # What it replaces stopped being true when it was stated, however much later that is noticed.
            moment = times.to_text(min(stated_at(after), times.now()))
            ended = await retiring.supersede(store, supersedes, id, moment, self.caller.name)
            superseded = {"superseded": [memory["id"] for memory, _ in ended]}
        return cast(results.MemoryDetail, await detail(store, after) | superseded)

    @operation
    async def forget(self, ids: Ids, *, purge: bool = False) -> results.CountResult:
        """Hide memories; `restore` undoes it for 30 days. `purge` erases them now, for good."""
        store, records = await self._for_changing(ids)
        if not purge and len(records) == len(ids):
            return {"count": await retiring.forget_records(store, records, self.caller.name)}
        count = await self._remove(store, ids, purge=purge)
        await syncing.withdraw(self._router, self.caller, ids if purge else [])
        return {"count": count}

    @operation
    async def restore(self, ids: Ids) -> results.CountResult:
        """Bring back memories that were forgotten, superseded or have expired."""
        store, _ = await self._for_changing(ids)
        return {"count": await retiring.restore(store, ids, self.caller.name)}

    @operation
    async def clear(
        self, scope: StrictScopes, *, tags: StrictTags | None = None, purge: bool = False, dry_run: bool = False
    ) -> results.CountResult:
        """Forget, or purge, every memory in a scope, or those with all of the tags. `dry_run` only counts them."""
        store, count = await self.store(), 0
        where = bulk.everything_in(self.caller, scope, tags)
        if not purge:
            where = where.lacking(labels.FORGOTTEN)
        if dry_run:
            scopes = await bulk.count_by_scope(store, where)
            return {"count": sum(scopes.values()), "scopes": scopes}
        purged: list[str] = []
        async for page in pages(store, where):
            count += await self._remove(store, ids := [record.id for record in page], purge=purge)
            purged += ids if purge else ()
        await syncing.withdraw(self._router, self.caller, purged)
        return {"count": count}

    @operation
    async def move(
        self, scope: Scope, to: Scope, *, tags: StrictTags | None = None, dry_run: bool = False
    ) -> results.MoveResult:
        """Move every memory in a scope, or those with all of the tags, to another. `dry_run` only counts them."""
        store, where, to = await self.store(), bulk.everything_in(self.caller, [scope], tags), self.caller.writing(to)
        where = where.lacking(labels.scope(to))
        if dry_run:
            return {"count": sum((await bulk.count_by_scope(store, where)).values()), "scope": to}
        return {"count": await moving.move_all(store, where, to, self.caller.name), "scope": to}

    @operation
    async def sync(
        self, folder: Query | None = None, *, scope: StrictScopes | None = None, conversations: bool | None = None
    ) -> results.SyncResult:
        """Exchange memories with other machines through a folder, or through each that the config names."""
        if self._guard:
            raise Forbidden("A token cannot sync. Ask whoever runs the server.")
        store = await self.store()
        return {"folders": await syncing.sync(store, self.config, self.caller, folder, scope, conversations)}

    @operation
    async def backends(
        self, action: Literal["list", "enable", "disable"] = "list", name: Name | None = None
    ) -> results.BackendsResult:
        """Each backend's role, capabilities, health, count and lag; or turn a configured one on or off."""
        if action != "list":
            if not self.caller.admin:
                raise Forbidden("Only an admin token changes backends. Ask whoever runs the server.")
            if not name:
                raise InvalidInput(f"name: say which backend to {action}.")
            from hanzo_recall.routing.commands import toggle

            await toggle(self._router, name, on=action == "enable")
        rows = await self._report()
        if self.caller.admin:
            return {"backends": rows}
        public = [{name: value for name, value in row.items() if name in _PUBLIC_FIELDS} for row in rows]
        return {"backends": cast(list[results.BackendStatus], public)}

    @operation
    async def overview(self, *, scope: Scopes = "*") -> results.OverviewResult:
        """How many live memories there are in each scope, with each tag and from each day."""
        store, where = await self.store(), select(self.caller.reading(scope)).where
        prefixes = labels.SCOPES, labels.TAGS, labels.DAYS
        tally = await store.tally(prefixes, where)
        scopes, tags, days = (labels.counts_under(prefix, tally) for prefix in prefixes)
        return {"scopes": scopes, "tags": tags, "days": await count_by_day(store, where, days)}

    @operation
    async def status(self) -> results.StatusResult:
        """How many memories there are, where they are kept, and whether search by meaning is on."""
        if await self._basic():
            return {"memories": None, "backends": await self._report()}
        store = await self.store()
        live = sum((await store.tally([labels.CURRENT], Filter(live_at=times.now()))).values())
        counts = Counter(await store.tally([labels.STATES], Filter()))
        summary: results.StatusResult = {
            "memories": live,
            "superseded": counts[labels.SUPERSEDED],
            "expired": max(counts[labels.CURRENT] - live, 0),
            "forgotten": counts[labels.FORGOTTEN],
            "scope": self.caller.home,
        }
        # The other fields describe the whole store, which a token may not see.
        if self._guard:
            return summary
        if self.caller.project:
            summary["project"] = self.caller.project.described()
        if folders := await syncing.status(store, self.config):
            summary["sync"] = folders
        return {**summary, "meaning": await self.meaning.status(), "backends": await self._report()}

    async def store_memory(self, content: str, metadata: dict[str, Any] | None = None) -> str:
        """`remember`, in the shape of the plugin protocol."""
        return (await self.remember(content, metadata=metadata))["id"]

    async def retrieve_memory(self, query: str, limit: int = 10) -> list[dict[str, Any]]:
        """`recall`, in the shape of the plugin protocol."""
        found = await self.recall(query, limit=limit)
        return [{"metadata": {}, "score": 0.0, **memory} for memory in found["memories"]]

    async def _save(self, items: list[dict[str, Any]]) -> Sequence[tuple[results.SavedMemory, Record | None]]:
        """Each item holds checked arguments of `remember`. A plugin with only the six members gives no records."""
        cleaned = [
            redact_arguments(MemoryService.remember, item) if self.config.redact else (item, []) for item in items
        ]
        items = [item for item, _ in cleaned]
        done: Sequence[tuple[results.SavedMemory, Record | None]]
        if (plugin := await self._basic()) and all(map(basic.can_store, items)):
            done = [({"id": await basic.store(plugin, item)}, None) for item in items]
        else:
            done = await saving.save(await self.store(), self.meaning, self.caller, items)
        for (saved, _), (_, redacted) in zip(done, cleaned, strict=True):
            if redacted:
                saved["redacted"] = redacted
        return done

    async def _remove(self, store: Store, ids: list[str], *, purge: bool) -> int:
        return await (retiring.purge(store, ids) if purge else retiring.forget(store, ids, self.caller.name))

    async def _for_changing(self, ids: list[str]) -> tuple[Store, list[Record]]:
        """Check that all these memories exist and may be changed. Returns the store, and their last batch."""
        if not ids:
            raise InvalidInput("ids: give at least one id. Use recall to find ids.")
        store = await self.store()
        for some in batches(ids):
            store.check_writable(records := await existing(store, some))
        return store, records


async def _visible(store: Store, memory_id: str) -> tuple[Record, Memory]:
    [record] = await existing(store, [memory_id])
    memory = unpack(record)
    if "forgotten_at" in memory or memory.get("expires_at", "~") <= times.to_text(times.now()):
        ended = "was forgotten" if "forgotten_at" in memory else "has expired"
        raise NotFound(f"Memory {memory_id} {ended}. Use restore to bring it back.")
    return record, memory
