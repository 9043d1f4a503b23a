"""What an import did."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from hanzo_recall.model import times
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.record import Record

LISTED = 1_000
"""How many problems, and how many skipped files, are named. All are counted."""


@dataclass
class Report:
    id: str | None = None
    formats: Counter[str] = field(default_factory=Counter)
    scopes: Counter[str] = field(default_factory=Counter)
    added: int = 0
    retired: int = 0
    unchanged: int = 0
    updated: int = 0
    moved: int = 0
    replaced: int = 0
    purged: int = 0
    redacted: int = 0
    ignored: int = 0
    failed: int = 0
    problems: list[dict[str, str]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def count(self, scope: str, record: Record) -> None:
        self.added += 1
        self.scopes[scope] += 1
        self.retired += record.live_until <= times.now()

    def changed(self, old: Memory, new: Memory) -> None:
        if "superseded_at" in new and "superseded_at" not in old:
            self.replaced += 1
        elif {**old, "position": 0} != {**new, "position": 0}:
            self.updated += 1

    def problem(self, file: str, place: str, reason: str) -> None:
        self.failed += 1
        if self.failed <= LISTED:
            self.problems.append({"file": file, "place": place, "reason": reason})

    def reply(self, caller: Caller, *, dry_run: bool) -> dict[str, Any]:
        return {
            **vars(self),
            "formats": dict(self.formats),
            "scopes": dict(sorted(self.scopes.items())),
            "elsewhere": sorted(self.scopes.keys() - caller.usual),
            "skipped": len(self.skipped),
            "skipped_files": self.skipped[:LISTED],
            "dry_run": dry_run,
        }
