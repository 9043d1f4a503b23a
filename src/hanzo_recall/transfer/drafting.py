"""From a reader's entries to checked memories, each with its scope, identity and source."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from hanzo_recall.export_format import VERSION_FIELD, checked, checked_export
from hanzo_recall.model import labels, limits, times
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.credentials import MARK, redacted_fields
from hanzo_recall.model.kinds import kind_of_import
from hanzo_recall.model.memory import Kind, Memory, without_unset
from hanzo_recall.transfer.client_folders import scope_of_file
from hanzo_recall.transfer.reading import Entry, Reader
from hanzo_recall.transfer.renames import ID_SCOPE
from hanzo_recall.transfer.sources import Source
from hanzo_recall.transfer.splitting import pieces


class Options(NamedTuple):
    scope: str | None = None
    """Where everything goes, in place of the scopes that the source implies."""
    user: str | None = None
    """Which of the source's users the caller is. Every other user gets a scope of their own."""
    redact: bool = True
    dry_run: bool = False


def scope_of(entry: Entry, caller: Caller, options: Options, default: str | None = None) -> str:
    given = options.scope or entry.fields.get("scope") or default
    if not isinstance(given, str | None):
        raise ValueError("scope: should be text")
    # In an export, a spelling such as "Global" is a scope's exact name.
    exact = is_exported(entry) and not options.scope and given not in caller.aliases
    scope = given if given and exact else caller.writing(given)
    if not entry.user or entry.user == options.user:
        return scope
    user = "user/" + entry.user.replace("%", "%25").replace("/", "%2F").replace("*", "%2A")
    return user if scope == "global" else f"{scope}/{user}"


def is_exported(entry: Entry) -> bool:
    """Whether it is from one of our exports, and so stays exactly as it was."""
    return VERSION_FIELD in entry.fields and bool(entry.fields.get("id"))


def id_of(scope: str, ref: str, part: int = 0) -> str:
    """Ids derive from the source, so the next import finds a memory however it was changed meanwhile."""
    return labels.digest("import", scope, ref, str(part))


class Drafter:
    """Makes the memories of one file. `origin` becomes their `source` field."""

    def __init__(
        self, source: Source, reader: Reader, caller: Caller, options: Options, origin: dict[str, str]
    ) -> None:
        self._source, self._reader, self._caller, self._options, self._origin = source, reader, caller, options, origin
        self._thread_lengths: Counter[str] = Counter()
        self._default_scope = None if options.scope else scope_of_file(source.name)
        self.redacted = 0
        self.id_scopes: dict[str, str] = {}
        """For a scope that was renamed or moved, the one that its ids derive from. See `renames`."""
        source.redacts = options.redact

    def memories(self, entry: Entry) -> Iterator[Memory]:
        scope = scope_of(entry, self._caller, self._options, self._default_scope)
        fields = {**entry.fields, "scope": scope}
        content = fields.get("content")
        if not isinstance(content, str):
            checked(fields)
            raise ValueError("content: should be text")
        if self._options.redact and not is_exported(entry):
            changed = redacted_fields(fields, captured=True)
            self.redacted += bool(changed) or (self._source.had_credential and MARK in content)
            fields |= changed
            content = fields["content"]
        too_long = len(content) > limits.CONTENT_CHARS and self._reader.splits
        for number, piece in enumerate(pieces(content, limits.CONTENT_CHARS) if too_long else [content]):
            if is_exported(entry):
                yield checked_export({**fields, "content": piece})
                continue
            memory = checked({**fields, "content": piece, "history": None, "events": None})
            if "id" not in memory:
                self._identify(memory, entry, number)
            yield memory if "kind" in fields else without_unset({**memory, "kind": self._kind(memory, entry)})

    def _kind(self, memory: Memory, entry: Entry) -> Kind:
        return "conversation" if entry.chat and not self._reader.document else kind_of_import(memory)

    def _identify(self, memory: Memory, entry: Entry, number: int) -> None:
        scope, thread = self.id_scopes.get(memory["scope"], memory["scope"]), memory.get("thread", "")
        memory["source"] = (
            {"file": entry.document, "import": self._origin["import"]} if entry.document else self._origin
        )
        if scope != memory["scope"]:
            memory["source"] = {**memory["source"], ID_SCOPE: scope}
        if self._caller.name:
            memory["author"] = self._caller.name
        if "updated_at" in memory and memory["updated_at"] <= memory.get("created_at", ""):
            del memory["updated_at"]
        if entry.successor:
            memory["superseded_by"] = id_of(scope, entry.successor)
        if entry.ref:
            memory["id"] = id_of(scope, entry.ref, number)
        elif self._reader.document:
            # Of a path only the file's name counts, so that a document is known again in another folder.
            name = thread.rpartition("/")[2]
            text = memory["content"] if entry.id_text is None else entry.id_text
            # A bare date counts as UTC here, so that the id is the same in every time zone.
            dated = times.canonical(entry.fields["created_at"]) if "created_at" in memory else ""
            memory["id"] = id_of(scope, "\0".join((name, dated, text)))
            memory.setdefault("created_at", times.to_text(min(int(self._source.modified * times.SECOND), times.now())))
        if thread and "id" in memory:
            memory["position"] = self._thread_lengths[thread]
            self._thread_lengths[thread] += 1
