"""The operations for a person who looks through memories and corrects many at once, as on the page.

Each imports its own module when it runs, so that commands and hooks start without them.
"""

import json
from typing import Annotated, Any, Literal, cast

from pydantic import Field

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import labels, limits, page_results, results, times
from hanzo_recall.model.fields import EndTime, Ids, Limit, Name, Query, Scope, Scopes, StrictTags, Tags, Time
from hanzo_recall.model.memory import Kind
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.scanning import batches, pages
from hanzo_recall.recall import paging
from hanzo_recall.recall.facets import Criteria, State, facets, matching
from hanzo_recall.recall.reply import shown
from hanzo_recall.recall.search import ScoredMemory
from hanzo_recall.recall.selection import select
from hanzo_recall.service.lifecycle import Lifecycle
from hanzo_recall.service.operation import operation
from hanzo_recall.service.redacting import redacting
from hanzo_recall.writing import moving, retiring
from hanzo_recall.writing.editing import existing, writable

Edges = Annotated[list[Time], Field(max_length=100)]

_MOST_MATCHES = 10 * limits.RESULTS


class Curating(Lifecycle):
    @operation
    async def search(
        self,
        query: Query = "",
        *,
        limit: Limit = 30,
        scope: Scopes = "*",
        tags: Tags | None = None,
        kind: Kind | None = None,
        since: Time | None = None,
        until: EndTime | None = None,
        state: State = "live",
        cursor: Query | None = None,
        forgotten: bool = False,
    ) -> results.SearchResult:
        """`recall` for a search box, among the memories in one `state`. The last word also matches those it begins.

        Ranks are explained, and each content is replaced by a snippet in `parts`, of which every second matched.
        """
        from hanzo_recall.recall.highlighting import marked, query_terms

        state = "forgotten" if forgotten else state
        asked = Criteria(query, self.caller.reading(scope), tags, kind, since, until, state)
        page = await paging.page(
            await self.store(), self.meaning, asked.phrasings, asked.selection, limit=limit, cursor=cursor, explain=True
        )
        terms = query_terms(asked.phrasings)
        for memory in page["memories"]:
            memory["parts"] = marked(memory.pop("content"), terms, asked.prefix, memory.get("match_at", 0))
        return cast(results.SearchResult, page)

    @operation
    async def facets(
        self,
        query: Query = "",
        *,
        scope: Scopes = "*",
        tags: Tags | None = None,
        kind: Kind | None = None,
        since: Time | None = None,
        until: EndTime | None = None,
        state: State = "live",
        edges: Edges | None = None,
    ) -> page_results.FacetsResult:
        """How many memories `search` finds: in all, by scope, tag and kind, and between each two times of `edges`.

        Each of those is counted under every filter but its own.
        """
        asked = Criteria(query, self.caller.reading(scope), tags, kind, since, until, state)
        counts = await facets(await self.store(), self.meaning, asked, sorted(map(str, edges or ())))
        return cast(page_results.FacetsResult, counts)

    @operation
    async def matching(
        self,
        query: Query = "",
        *,
        scope: Scopes = "*",
        tags: Tags | None = None,
        kind: Kind | None = None,
        since: Time | None = None,
        until: EndTime | None = None,
        state: State = "live",
    ) -> page_results.MatchingResult:
        """The ids of all that `search` finds, for `edit_many`. `more` says that the limit cut the list short."""
        asked = Criteria(query, self.caller.reading(scope), tags, kind, since, until, state)
        most = _MOST_MATCHES if asked.phrasings else limits.IDS
        found = await matching(await self.store(), self.meaning, asked, most + 1)
        return {"ids": [memory["id"] for memory in found[:most]], "more": len(found) > most}

    @operation
    async def inspect(self, id: Name) -> page_results.InspectResult:
        """One memory, also a forgotten or expired one, with the old and new values of each change."""
        from hanzo_recall.recall.inspection import inspected

        store = await self.store()
        [record] = await existing(store, [id])
        return cast(page_results.InspectResult, await inspected(store, unpack(record)))

    @operation
    async def thread(self, id: Name, *, limit: Limit = 50, cursor: Name | None = None) -> page_results.ThreadResult:
        """The live memories in this one's thread, such as the turns of a captured session, in their order."""
        store, seen = await self.store(), paging.results_seen(cursor)
        records = await existing(store, [id])
        if "thread" in (memory := unpack(records[0])):
            where = select([memory["scope"]]).where.having(labels.thread(memory["scope"], memory["thread"]))
            records = [record async for page in pages(store, where) for record in page]
        records.sort(key=lambda record: (record.slot, record.created_at, record.id))
        turns = [shown(ScoredMemory(unpack(record))) for record in records[seen : seen + limit]]
        for turn in turns:
            turn.pop("links", None)
        more = {"cursor": f"n{seen + limit}"} if seen + limit < len(records) else {}
        return cast(page_results.ThreadResult, {"memories": turns, "total": len(records), **more})

    @operation
    async def activity(
        self, *, limit: Limit = 50, scope: Scopes = "*", cursor: Query | None = None
    ) -> results.ActivityResult:
        """When memories were saved, edited, superseded, forgotten or restored, and by whom, newest first."""
        from hanzo_recall.recall.activity import timeline

        where = select(self.caller.reading(scope)).where._replace(live_at=None)
        return cast(results.ActivityResult, await timeline(await self.store(), where, limit, cursor))

    @operation
    async def pulse(self) -> page_results.PulseResult:
        """A `mark` that changes when a memory is saved, changed or erased, or expires. It is cheap enough to poll."""
        from hanzo_recall.recall.activity import timeline

        store, where = await self.store(), Filter(without=(labels.PURGED,))
        seen: list[Any] = [
            await timeline(store, where, 1, None),
            await store.tally([labels.STATES], where),
            await store.tally([labels.CURRENT], Filter(live_at=times.now())),
        ]
        return {"mark": labels.digest(json.dumps(seen, sort_keys=True))}

    @operation
    @redacting
    async def edit_many(
        self,
        ids: Ids,
        action: Literal["forget", "restore", "tag", "untag", "move"],
        *,
        tags: StrictTags | None = None,
        to: Scope | None = None,
    ) -> page_results.BulkResult:
        """Forget or restore memories, add or remove `tags`, or move them `to` a scope. `undo` takes it all back."""
        from hanzo_recall.writing import bulk_edits

        store, by, at = await self.store(), self.caller.name, times.to_text(times.now())
        chosen = await writable(store, ids)
        if action == "forget":
            count = await retiring.forget(store, chosen, by, at=at)
        elif action == "restore":
            count = await retiring.restore(store, chosen, by, at=at)
        elif action == "move" and to:
            scope = self.caller.writing(to)
            count = sum([len(await moving.move(store, some, scope, by, at=at)) for some in batches(chosen)])
        elif action != "move" and tags:
            count = await bulk_edits.retag(store, chosen, tags, by, at, add=action == "tag")
        else:
            raise InvalidInput("to: name the scope to move to." if action == "move" else "tags: give at least one.")
        return {"count": count, "skipped": len(ids) - len(chosen), "undo": at}

    @operation
    async def undo(self, undo: Time) -> results.CountResult:
        """Take back your own `edit_many`, given its `undo`. What has been changed again since stays as it is."""
        from hanzo_recall.writing import bulk_edits

        return {"count": await bulk_edits.undo(await self.store(), str(undo), self.caller.name)}
