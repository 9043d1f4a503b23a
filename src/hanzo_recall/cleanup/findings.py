"""What `tidy` lists. Finding it changes nothing."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from hanzo_recall.cleanup.pairs import Note, Pair, pairs_among
from hanzo_recall.model import checkouts, credentials, history, labels, merge, times
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.memory import BOTH_TRUE, Memory, folder_tags, kind_of
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from hanzo_recall.model.results import Finding, FindingKind, FindingText
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.scanning import batches, pages
from hanzo_recall.writing.editing import may_change

VERDICTS: dict[FindingKind, tuple[str, ...]] = {
    "credential": ("redact", "purge", "keep"),
    "conflict": ("present", "other"),
    "duplicate": ("merge", "both"),
    "moved": ("merge", "keep"),
    "scopes": ("merge", "keep"),
    "tags": ("merge", "keep"),
    "correction": ("newer", "older", "both"),
}
"""The verdicts for each kind of finding. Findings are listed in this order."""

_PAGE = 200
_PATH_NAMED = re.compile(r"(project/[^/]+)-[0-9a-f]{8}")


class Found(NamedTuple):
    kind: FindingKind
    subjects: Sequence[str]
    """Ids, with the older of a pair first; or names, with the one to keep first."""
    counts: Sequence[int] = ()

    @property
    def name(self) -> str:
        """The name under which the verdict `keep` is stored for it."""
        return labels.digest(self.kind, *sorted(self.subjects))


async def find(store: Store, caller: Caller, where: Filter, kept: Collection[str]) -> list[Found]:
    """The findings among the memories that pass `where` and that the caller may change, less those named in `kept`."""
    found: list[Found] = []
    notes: defaultdict[str, list[Note]] = defaultdict(list)
    tags, scopes, judged = Counter[str](), Counter[str](), set[frozenset[str]]()
    async for page in pages(store, where, _PAGE, largest=_PAGE):
        for record in filter(lambda record: may_change(store, record), page):
            memory = unpack(record)
            # Also in a memory that is not live, or only in an earlier version.
            if credentials.holds_credential(history.stored_values(memory)):
                found.append(Found("credential", [record.id]))
            if record.live_until <= times.now():
                continue
            tags.update(set(memory.get("tags", ())) - folder_tags(memory))
            scopes[memory["scope"]] += 1
            if merge.conflicts(memory):
                found.append(Found("conflict", [record.id]))
            # A program that saves under keys keeps its memories apart on purpose.
            if kind_of(memory) == "note" and "key" not in memory:
                notes[memory["scope"]].append(Note.of(memory))
                judged.update(
                    frozenset((record.id, k["id"])) for k in memory.get("links", ()) if k["type"] == BOTH_TRUE
                )
        await asyncio.sleep(0)
    pairs = [pair for pair in await _pairs(notes) if frozenset((pair.older, pair.newer)) not in judged]
    # Duplicates stay oldest first, so that with three equal notes, merging one pair leaves the next open.
    found += (Found(pair.kind, [pair.older, pair.newer]) for pair in sorted(pairs, key=lambda pair: -pair.affinity))
    found += (*_moved(scopes, caller), *_spelling_variants("scopes", scopes, _plain_scope, caller.usual))
    found += _spelling_variants("tags", tags, lambda tag: re.sub(r"(?<=\w{3})s$", "", labels.plain_tag(tag)))
    order = list(VERDICTS)
    still_open = (each for each in found if not kept or each.name not in kept)
    return sorted(still_open, key=lambda each: order.index(each.kind))


async def described(store: Store, found: Sequence[Found]) -> list[Finding]:
    """With the texts to judge, in which credentials are masked. One whose memory has gone since is left out."""
    ids = list({subject for each in found if not each.counts for subject in each.subjects})
    memories = {record.id: unpack(record) for some in batches(ids) for record in await store.read(ids=some)}
    findings: list[Finding] = []
    for kind, subjects, counts in found:
        finding: Finding = {"kind": kind, "subjects": list(subjects), "verdicts": list(VERDICTS[kind])}
        if counts:
            findings.append({**finding, "counts": list(counts)})
        elif memories.keys() >= set(subjects):
            shown = [_shown(memories[subject]) for subject in subjects]
            for lost in merge.conflicts(memories[subjects[0]])[-1:] if kind == "conflict" else ():
                shown.append({**shown[0], "content": credentials.redact(lost["set"]["content"]), "at": lost["at"]})
            findings.append({**finding, "memories": shown})
    return findings


def _shown(memory: Memory) -> FindingText:
    written = [event["at"] for event in history.events_of(memory)[1:] if "content" in event.get("set", ())]
    content, at = credentials.redact(memory["content"]), max(written, default=memory["created_at"])
    return {"id": memory["id"], "content": content, "scope": memory["scope"], "at": at}


async def _pairs(notes: Mapping[str, Sequence[Note]]) -> list[Pair]:
    pairs = []
    for done, of_one in enumerate(chain.from_iterable(map(pairs_among, notes.values()))):
        pairs += of_one
        if not done % _PAGE:
            # A shared server must go on answering its other callers.
            await asyncio.sleep(0)
    return pairs


def _spelling_variants(
    kind: FindingKind, counts: Counter[str], plain: Callable[[str], str], preferred: Collection[str] = ()
) -> Iterator[Found]:
    """Names that are spelled in several ways, each with the preferred or else the commonest spelling first."""
    spellings = defaultdict(list)
    for name in sorted({*counts, *preferred}, key=lambda name: (name not in preferred, -counts[name], name)):
        spellings[plain(name)].append(name)
    return (Found(kind, names, [counts[name] for name in names]) for names in spellings.values() if names[1:])


def _plain_scope(scope: str) -> str:
    """A project is often typed as it is displayed, without `project/` and its host."""
    if scope.startswith(("private/", "session/")):
        return scope
    return labels.plain_tag(re.sub(r"^project/[^/]+\.[^/]+/", "", scope.strip().rstrip("/")))


def _moved(counts: Counter[str], caller: Caller) -> Iterator[Found]:
    """Scopes that a project on this machine had before, and that no checkout here writes to any more."""
    if not caller.project:
        return
    known = [each for each in checkouts.update(lambda known: known).values() if each.scopes]
    in_use = {each.scopes[0] for each in known}
    present = {old: each.scopes[0] for each in known for old in each.scopes[1:]}
    for scope in sorted(counts.keys() - in_use):
        # A folder may have moved before its names were recorded. Then only its own name tells.
        named = _PATH_NAMED.fullmatch(scope)
        same_name = named and caller.project.scopes and named[1] == f"project/{caller.project.folder.name}"
        if new := present.get(scope) or (same_name and caller.project.scopes[0]):
            yield Found("moved", [new, scope], [counts[new], counts[scope]])
