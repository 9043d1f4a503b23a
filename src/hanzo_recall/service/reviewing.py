"""The operations of `tidy`. The package that does their work is imported when one is first called."""

from collections import Counter

from hanzo_recall.model import results
from hanzo_recall.model.fields import Limit, Name, StrictScopes, StrictTags, Subjects
from hanzo_recall.service import bulk, syncing
from hanzo_recall.service.lifecycle import Lifecycle
from hanzo_recall.service.operation import operation
from hanzo_recall.writing.editing import recording


class Reviewing(Lifecycle):
    @operation
    async def tidy(self, *, scope: StrictScopes | None = None, limit: Limit | None = None) -> results.TidyResult:
        """List duplicates, possible corrections, conflicts, credentials and stray names. It changes nothing."""
        from hanzo_recall.cleanup import findings
        from hanzo_recall.cleanup.journal import Journal

        store, where = await self.store(), bulk.everything_in(self.caller, scope or ["*"], None)
        kept = await Journal(self._router.store, self.caller.name).kept()
        found = await findings.find(store, self.caller, where, kept)
        counts: dict[str, int] = dict(Counter(each.kind for each in found))
        return {"findings": await findings.described(store, found[:limit]), "counts": counts}

    @operation
    async def settle(
        self,
        kind: results.FindingKind,
        subjects: Subjects,
        verdict: Name,
        *,
        scope: StrictScopes | None = None,
        run: Name | None = None,
    ) -> results.TidyRunResult:
        """Carry out one of a finding's `verdicts`. Names are merged into the first of `subjects`.

        `scope` is the one that `tidy` was given. Pass the reply's `run` with further verdicts to undo them together.
        """
        from hanzo_recall.cleanup import verdicts
        from hanzo_recall.cleanup.findings import Found
        from hanzo_recall.cleanup.journal import Journal, named_run

        verdicts.check(finding := Found(kind, subjects), verdict, self.caller)
        store, where = await self.store(), bulk.everything_in(self.caller, scope or ["*"], None)
        journal, run, count = Journal(self._router.store, self.caller.name), named_run(run), None
        with recording() as events:
            try:
                count = (
                    0 if verdict == "keep" else await verdicts.carry_out(store, finding, verdict, where, self.caller)
                )
            finally:
                # A verdict that failed halfway can be undone too. One that was refused is no run.
                if events or count is not None:
                    # Undoing a purge's changes would bring back links to what it erased.
                    undoable = [] if kind == "credential" else events
                    await journal.record(run, undoable, finding.name if verdict == "keep" else None)
        await syncing.withdraw(self._router, self.caller, subjects if verdict in ("redact", "purge") else [])
        return {"run": run, "count": count}

    @operation
    async def retag(self, tags: StrictTags, to: Name, *, scope: StrictScopes | None = None) -> results.TidyRunResult:
        """Rename a tag, or merge several into one. `undo_tidy` takes it back."""
        return await self.settle("tags", list(dict.fromkeys([to.strip(), *tags])), "merge", scope=scope)

    @operation
    async def undo_tidy(self, run: Name | None = None) -> results.TidyRunResult:
        """Take back the verdicts of a run, or of the last one. A purge stays, and so do changes made since."""
        from hanzo_recall.cleanup.journal import Journal

        store = await self.store()
        run, count = await Journal(self._router.store, self.caller.name).undo(store, run, self.caller.name)
        return {"run": run, "count": count}
