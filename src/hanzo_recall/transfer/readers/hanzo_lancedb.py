"""Hanzo's LanceDB folder. Each table comes as a source of its own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hanzo_recall.errors import MissingDependency
from hanzo_recall.plugins import installing
from hanzo_recall.transfer.readers.hanzo import entry_of
from hanzo_recall.transfer.readers.values import name_of, ref_of
from hanzo_recall.transfer.reading import Entries, Reader, each
from hanzo_recall.transfer.sources import Source

_KINDS = ("memories_", "facts_", "messages_")
_LOOKUP_TABLES = ("knowledge_bases", "projects", "chat_sessions")

Row = dict[str, Any]


def _recognises(source: Source) -> bool:
    table = source.path.stem if source.path and source.suffix == ".lance" and source.path.is_dir() else ""
    return table.startswith(_KINDS) or table in _LOOKUP_TABLES


def _read(source: Source) -> Entries:
    path = Path(source.path or "")
    kind, _, name = path.stem.partition("_")
    if path.stem in _LOOKUP_TABLES:
        return iter(())
    rows = _rows(path)

    def look_up(table: str, column: str, value: Any) -> Row:
        return next((row for row in _rows(path.with_stem(table)) if row.get(column) == value), {})

    owner: Row = {"user_id": name}
    if kind == "facts":
        base = look_up("knowledge_bases", "knowledge_base_id", name)
        owner = {"user_id": look_up("projects", "project_id", base.get("project_id")).get("user_id")}
        title = str(base.get("name") or name)
        name = name if title.casefold() == name.casefold() else title
    elif kind == "messages":
        session = look_up("chat_sessions", "session_id", name)
        owner = {column: session.get(column) for column in ("user_id", "project_id")}
        rows = iter(sorted(rows, key=lambda row: str(row.get("created_at"))))

    def convert(place: str, row: Row) -> Entries:
        row = {**owner, **row}
        if kind == "facts":
            entry = entry_of(place, row, scope=f"kb/{name}")
            yield entry._replace(ref=ref_of(path.stem, row.get("fact_id")), user=name_of(owner["user_id"]))
        elif kind == "messages":
            entry = entry_of(place, row, thread=f"hanzo/{name}")
            yield entry._replace(ref=ref_of(path.stem, row.get("message_id")), chat=True)
        else:
            yield entry_of(place, row)

    return each(((f"row {number}", row) for number, row in enumerate(rows, 1)), convert)


def _rows(path: Path) -> Iterator[Row]:
    installing.refresh()
    try:
        import lancedb
    except ImportError as error:
        raise MissingDependency(f"needs LanceDB to be read. {installing.hint('lancedb')}") from error
    if not path.is_dir():
        return
    try:
        table = lancedb.connect(path.parent).open_table(path.stem)
        columns = [name for name in table.schema.names if name not in ("embedding", "vector")]
        for batch in table.search().select(columns).limit(None).to_batches():
            yield from batch.to_pylist()
    except RuntimeError as error:
        raise ValueError(f"cannot be read as a LanceDB table ({str(error)[:200]})") from error


READER = Reader("Hanzo LanceDB tables", _recognises, _read)
