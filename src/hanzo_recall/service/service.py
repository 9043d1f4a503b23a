"""The operations that every interface calls. Each returns JSON data."""

from collections import Counter
from typing import Any, Literal

from hanzo_recall.errors import Forbidden, InvalidInput, NotFound
from hanzo_recall.model import history, labels, times
from hanzo_recall.model.fields import (
    Content,
    EndTime,
    Ids,
    JsonObject,
    Limit,
    Links,
    Name,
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
from hanzo_recall.model.memory import Kind, Memory, tidy
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches, pages
from hanzo_recall.recall import paging
from hanzo_recall.recall.detail import detail, history_page
from hanzo_recall.recall.selection import select
from hanzo_recall.recall.similar import similar
from hanzo_recall.service import basic, bulk
from hanzo_recall.service.lifecycle import Lifecycle
from hanzo_recall.service.operation import Reply, operation
from hanzo_recall.service.redacting import redacting
from hanzo_recall.writing import editing, moving, retiring
from hanzo_recall.writing.adding import Draft, add
from hanzo_recall.writing.editing import existing

# A backend's count, lag, place and errors tell of scopes that a caller may not see.
_PUBLIC = ("name", "role", "health", "capabilities")


class MemoryService(Lifecycle):
    @operation
    @redacting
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
    ) -> Reply:
        """Save a memory. A repeat returns the stored one's id. `similar` lists what it may correct.

        Saving again under a `key` makes a new version of the memory that has it.
        """
        given = {
            "key": key,
            "kind": kind,
            "tags": tags,
            "thread": thread,
            "created_at": created_at,
            "expires_at": expires_at,
            "pinned": pinned,
        }
        if (plugin := await self._basic()) and not (scope or supersedes or any(given.values())):
            return {"id": await basic.store(plugin, content, metadata or {}), "similar": []}
        store = await self.store()
        scope = self.caller.writing(scope)
        if supersedes:
            await retiring.check_supersedable(store, supersedes)
        memory = tidy({"content": content, "scope": scope, **given, "metadata": metadata, "author": self.caller.name})
        vectors = await self.meaning.of_memories([content])
        [(record, new, before, _)] = await add(
            store, [Draft(memory, vectors[0] if vectors else None)], self.caller.salt
        )
        reply: Reply = {"id": record.id}
        if key:
            reply["version"] = history.version_of(unpack(record))
        if not new and not (key and before):
            reply["repeat"] = True
        if supersedes:
            moment = times.to_text(record.created_at if new else times.now())
            ended = await retiring.supersede(store, supersedes, record.id, moment, self.caller.name)
            reply["superseded"] = [memory["id"] for memory, _ in ended]
        close = [{"id": each["id"], "content": each["content"]} for each in await similar(store, record, scope)]
        return reply | {"similar": close}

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
    ) -> Reply:
        """Find memories by a plain question, best first. With no query, list them, newest first.

        `forgotten` looks among those that can be restored. Python always gets whole memories; over HTTP and on the
        command line, long ones are shortened unless `whole` is set.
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
            and not (forgotten or any(filters.values()))
        ):
            return {"memories": await basic.retrieve(plugin, " ".join(phrasings), limit, cursor)}
        store = await self.store()
        selection = select(self.caller.reading(scope), forgotten=forgotten, **filters)
        return await paging.page(store, self.meaning, phrasings, selection, limit=limit, cursor=cursor, explain=explain)

    @operation
    async def get(self, id: Name, *, limit: Limit | None = None, cursor: Name | None = None) -> Reply:
        """One memory, whole, with its history and links. A `limit` gives only the last so many changes."""
        store = await self.store()
        return history_page(await detail(store, await _present(store, id)), limit, cursor)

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
        if_version: Version | None = None,
    ) -> Reply:
        """Replace the fields that are given; an empty value clears one. The old values stay in the history.

        With `if_version`, it is refused if the memory has changed since that version.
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
        if not changes:
            raise InvalidInput(f"There is nothing to change. Give one of: {', '.join(given)}.")
        store = await self.store()
        before = await _present(store, id)
        await existing(store, [link["id"] for link in links or ()])
        vectors = next(iter(await self.meaning.of_memories([content]) or ()), None) if content else None
        after = await editing.update(store, before, changes, self.caller.name, vectors=vectors, if_version=if_version)
        return await detail(store, after)

    @operation
    async def forget(self, ids: Ids, *, purge: bool = False) -> Reply:
        """Hide memories; `restore` undoes it for 30 days. `purge` erases them now, for good."""
        store = await self._holding(ids)
        return {"count": await self._remove(store, ids, purge=purge)}

    @operation
    async def restore(self, ids: Ids) -> Reply:
        """Bring back memories that were forgotten, superseded or have expired."""
        return {"count": await retiring.restore(await self._holding(ids), ids, self.caller.name)}

    @operation
    async def clear(
        self, scope: StrictScopes, *, tags: StrictTags | None = None, purge: bool = False, dry_run: bool = False
    ) -> Reply:
        """Forget, or purge, every memory in a scope, or those with all of the tags. `dry_run` only counts them."""
        store, count = await self.store(), 0
        where = bulk.everything_in(self.caller, scope, tags)
        if not purge:
            where = where._replace(without=(*where.without, labels.FORGOTTEN))
        if dry_run:
            scopes = await bulk.count_by_scope(store, where)
            return {"count": sum(scopes.values()), "scopes": scopes}
        async for page in pages(store, where):
            count += await self._remove(store, [record.id for record in page], purge=purge)
        return {"count": count}

    @operation
    async def move(self, scope: Scope, to: Scope, *, tags: StrictTags | None = None, dry_run: bool = False) -> Reply:
        """Move every memory in a scope, or those with all of the tags, to another. `dry_run` only counts them."""
        store, where, to = await self.store(), bulk.everything_in(self.caller, [scope], tags), self.caller.writing(to)
        where = where._replace(without=(*where.without, labels.scope(to)))
        if dry_run:
            return {"count": sum((await bulk.count_by_scope(store, where)).values()), "scope": to}
        return {"count": await moving.move_all(store, where, to, self.caller.name), "scope": to}

    @operation
    async def backends(self, action: Literal["list", "enable", "disable"] = "list", name: Name | None = None) -> Reply:
        """Each backend's role, capabilities, health, count and lag; or turn a configured one on or off."""
        if action != "list":
            if not self.caller.admin:
                raise Forbidden("Only an admin token changes backends. Ask whoever runs the server.")
            if not name:
                raise InvalidInput(f"name: say which backend to {action}.")
            await self._router.toggle(name, on=action == "enable")
        rows = await self._router.report()
        if not self.caller.admin:
            rows = [{name: row[name] for name in _PUBLIC if name in row} for row in rows]
        return {"backends": rows}

    @operation
    async def overview(self, *, scope: Scopes = "*") -> Reply:
        """How many live memories there are in each scope, with each tag and from each day."""
        kinds = {"scopes": labels.SCOPES, "tags": labels.TAGS, "days": labels.DAYS}
        counts = await (await self.store()).tally(list(kinds.values()), select(self.caller.reading(scope)).where)
        return {
            kind: {labels.value_of(label): count for label, count in sorted(counts.items()) if label.startswith(prefix)}
            for kind, prefix in kinds.items()
        }

    @operation
    async def status(self) -> Reply:
        """How many memories there are, where they are kept, and whether search by meaning is on."""
        if await self._basic():
            return {"memories": None, "backends": await self._router.report()}
        store = await self.store()
        live = sum((await store.tally([labels.CURRENT], Filter(live_at=times.now()))).values())
        counts = Counter(await store.tally([labels.STATES], Filter()))
        summary: Reply = {
            "memories": live,
            "superseded": counts[labels.SUPERSEDED],
            "expired": max(counts[labels.CURRENT] - live, 0),
            "forgotten": counts[labels.FORGOTTEN],
            "scope": self.caller.home,
        }
        # The rest tells of the whole store.
        if self._guard:
            return summary
        if self.caller.project:
            summary["project"] = self.caller.project.described()
        return summary | {"meaning": await self.meaning.status(), "backends": await self._router.report()}

    async def store_memory(self, content: str, metadata: dict[str, Any] | None = None) -> str:
        """`remember`, in the shape of the plugin protocol."""
        return str((await self.remember(content, metadata=metadata))["id"])

    async def retrieve_memory(self, query: str, limit: int = 10) -> list[dict[str, Any]]:
        """`recall`, in the shape of the plugin protocol, and never cut."""
        found = await self.recall(query, limit=limit)
        return [{"metadata": {}, "score": 0.0, **memory} for memory in found["memories"]]

    async def _remove(self, store: Store, ids: list[str], *, purge: bool) -> int:
        return await (retiring.purge(store, ids) if purge else retiring.forget(store, ids, self.caller.name))

    async def _holding(self, ids: list[str]) -> Store:
        """The store, once it is sure that all these memories exist and may be changed."""
        if not ids:
            raise InvalidInput("ids: give at least one id. Use recall to find ids.")
        store = await self.store()
        for some in batches(ids):
            store.check_writable(await existing(store, some))
        return store


async def _present(store: Store, memory_id: str) -> Memory:
    [record] = await existing(store, [memory_id])
    memory = unpack(record)
    if "forgotten_at" in memory or memory.get("expires_at", "~") <= times.to_text(times.now()):
        ended = "was forgotten" if "forgotten_at" in memory else "has expired"
        raise NotFound(f"Memory {memory_id} {ended}. Use restore to bring it back.")
    return memory
