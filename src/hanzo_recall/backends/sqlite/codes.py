"""The signs of every vector, a bit each, in blocks: what a process loads to search a large store.

The newest changes are left out, so that a single write touches no block. This needs no numpy, since
an install without it may copy records that have vectors.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from struct import Struct

from hanzo_recall.backends.sqlite.database import Database

DOC = Struct("<I")

_BLOCK_BITS = 10
_TAIL = 256
_SIGNS = bytes(ord("1" if 0 < byte < 128 else "0") for byte in range(256))


def width_of(dims: int) -> int:
    return (dims + 7) // 8


def signs(vectors: bytes, dims: int) -> list[bytes]:
    """The code of each vector, with the first dimension in the highest bit."""
    digits, width = vectors.translate(_SIGNS), width_of(dims)
    return [(int(digits[at : at + dims], 2) << -dims % 8).to_bytes(width) for at in range(0, len(digits), dims)]


def folded(database: Database) -> int:
    """The blocks hold every change up to this one."""
    return int(database.rows("SELECT coded FROM recall_header")[0][0])


def fold(database: Database, seq: int, erased: Sequence[int] = ()) -> None:
    """End a write whose last change was `seq`: bring the blocks up to date, if it is time."""
    since = folded(database)
    if seq - since < _TAIL and not erased:
        return
    sql = "SELECT doc, model, dims, vectors FROM recall_records WHERE seq > ?"
    blocks: defaultdict[int, list[tuple[int, str | None, int, bytes]]] = defaultdict(list)
    for change in (*database.rows(sql, since), *((doc, None, 0, b"") for doc in erased)):
        blocks[change[0] >> _BLOCK_BITS].append(change)
    for block, changes in blocks.items():
        _rewrite(database, block, changes)
    database.rows("UPDATE recall_header SET coded = ?", seq)


def _rewrite(database: Database, block: int, changes: Iterable[tuple[int, str | None, int, bytes]]) -> None:
    entries: defaultdict[tuple[str, int], list[tuple[int, bytes]]] = defaultdict(list)
    changed = set()
    for doc, model, dims, vectors in changes:
        changed.add(doc)
        if model is not None and vectors:
            entries[model, dims] += ((doc, code) for code in signs(vectors, dims))
    sql = "DELETE FROM recall_codes WHERE block = ? RETURNING model, dims, docs, codes"
    for model, dims, docs, codes in database.rows(sql, block):
        width = width_of(dims)
        stored = enumerate(DOC.iter_unpack(docs))
        entries[model, dims] += (
            (doc, codes[at * width : (at + 1) * width]) for at, (doc,) in stored if doc not in changed
        )
    for space, kept in entries.items():
        if kept:
            docs, codes = b"".join([DOC.pack(doc) for doc, _ in kept]), b"".join([code for _, code in kept])
            database.rows("INSERT INTO recall_codes VALUES (?, ?, ?, ?, ?)", block, *space, docs, codes)
