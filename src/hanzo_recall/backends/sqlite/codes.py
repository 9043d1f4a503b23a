"""Binary codes: the sign of each dimension of every vector, in blocks. A process loads them to search a large store.

The newest changes are left out, so that a single write touches no block. This needs no numpy, since
an install without it may copy records that have vectors.
"""

from collections import defaultdict
from collections.abc import Sequence
from struct import Struct

from hanzo_recall.backends import sign_digits
from hanzo_recall.backends.sqlite.database import Database

DOC = Struct("<I")

_BLOCK_BITS = 10
_TAIL = 256

VectorChange = tuple[int, str | None, int, bytes]
"""A doc, and the model, dims and data of its vectors."""
Entries = defaultdict[tuple[str, int], list[tuple[int, bytes]]]
"""For each model and dims, a doc and a code for each vector."""


def width_of(dims: int) -> int:
    """In bytes, of whole 64-bit words."""
    return (dims + 63) // 64 * 8


def signs(vectors: bytes, dims: int) -> list[bytes]:
    """The code of each vector, with the first dimension in the highest bit."""
    return [(int(digits, 2) << -dims % 64).to_bytes(width_of(dims)) for digits in sign_digits(vectors, dims)]


def flushed(database: Database) -> int:
    """The blocks hold every change up to this one."""
    return int(database.rows("SELECT coded FROM recall_header")[0][0])


def flush(database: Database, seq: int, erased: Sequence[int] = ()) -> None:
    """End a write whose last change was `seq`: update the blocks, once enough has changed or anything is erased."""
    since = flushed(database)
    if seq - since < _TAIL and not erased:
        return
    sql = "SELECT doc, model, dims, vectors FROM recall_records WHERE seq > ?"
    blocks: defaultdict[int, list[VectorChange]] = defaultdict(list)
    for change in (*database.rows(sql, since), *((doc, None, 0, b"") for doc in erased)):
        blocks[change[0] >> _BLOCK_BITS].append(change)
    for block, changes in blocks.items():
        _rewrite(database, block, changes)
    database.rows("UPDATE recall_header SET coded = ?", seq)


def _rewrite(database: Database, block: int, changes: Sequence[VectorChange]) -> None:
    stored: Entries = defaultdict(list)
    sql = "SELECT model, dims, docs, codes FROM recall_codes WHERE block = ?"
    for model, dims, docs, codes in database.rows(sql, block):
        width = width_of(dims)
        pieces = [codes[at : at + width] for at in range(0, len(codes), width)]
        stored[model, dims] = list(zip((doc for (doc,) in DOC.iter_unpack(docs)), pieces, strict=True))
    changed = {change[0] for change in changes}
    entries: Entries = defaultdict(list)
    for space, held in stored.items():
        entries[space] = [entry for entry in held if entry[0] not in changed]
    for doc, model, dims, vectors in changes:
        if model is not None and vectors:
            entries[model, dims] += ((doc, code) for code in signs(vectors, dims))
    for space, held in entries.items():
        held.sort()
        if not held:
            database.rows("DELETE FROM recall_codes WHERE block = ? AND model = ? AND dims = ?", block, *space)
        elif held != stored[space]:  # Most edits leave the vectors as they were.
            docs, codes = b"".join([DOC.pack(doc) for doc, _ in held]), b"".join([code for _, code in held])
            database.rows("INSERT OR REPLACE INTO recall_codes VALUES (?, ?, ?, ?, ?)", block, *space, docs, codes)
