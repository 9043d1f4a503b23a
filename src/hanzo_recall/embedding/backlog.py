"""Embedding the memories that have no vectors, or those of another model.

What remains is read from the store's labels, so the work resumes wherever it stopped.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from hanzo_recall.embedding.lease import Lease
from hanzo_recall.embedding.protocol import Rejected
from hanzo_recall.errors import RecallError
from hanzo_recall.model import labels
from hanzo_recall.model.packing import unpack, with_vectors
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store

if TYPE_CHECKING:
    from hanzo_recall.embedding.encoder import Encoder

_RECORDS = 64
_CHARS = 12_000
# Looking for work may take a hundredth of the time.
_REST = 100
_LONGEST_REST = 60


async def progress_of(store: Store, model: str) -> tuple[int, int]:
    """How many memories have this model's vectors, and how many should."""
    label = labels.model(model)
    counts = await store.tally([labels.STATES, label], Filter(without=(labels.FORGOTTEN, labels.PURGED)))
    return counts.pop(label, 0), sum(counts.values())


class Backlog:
    def __init__(self, encoder: "Encoder", store: Store) -> None:
        self.encoder, self.store = encoder, store
        self.behind = False
        """Whether memories were waiting at the last look."""
        self._next_look = 0.0
        self.lease = Lease(encoder.model)
        self._lacking = Filter(without=(labels.model(encoder.model), labels.FORGOTTEN, labels.PURGED))
        self._before: tuple[int, str] | None = None
        self._rejected: set[str] = set()
        self._contested = False
        self._stepping = asyncio.Lock()

    async def step(self, *, at_once: bool) -> int | None:
        """Embed the next few, newest first, and return how many. None means that there is nothing to do now."""
        async with self._stepping:
            records = await self._look() if at_once or time.monotonic() >= self._next_look else []
            # Who replaced another model's vectors keeps the lease, or that model's process would undo the work.
            if not (records or self._contested):
                await self.lease.release(self.store)
            elif await self.lease.take(self.store) and records:
                self._contested |= any(record.vectors for record in records)
                count = await self._embed(records)
                self._before, self._next_look = (records[-1].created_at, records[-1].id), 0
                return count
            return None

    async def close(self) -> None:
        # If the store is down, the lease runs out by itself.
        with suppress(RecallError, TimeoutError):
            async with asyncio.timeout(1):
                await self.lease.release(self.store)

    async def _look(self) -> list[Record]:
        """The next records of this pass, or the first of a new one."""
        began = time.monotonic()
        records = await self._from_here()
        if not records and self._before:
            self._before = None
            records = await self._from_here()
        self.behind = bool(records)
        self._next_look = began + min(_REST * (time.monotonic() - began), _LONGEST_REST)
        size = 0
        for taken, record in enumerate(records):
            size += len(record.body)
            if taken and size > _CHARS:
                return records[:taken]
        return records

    async def _from_here(self) -> list[Record]:
        before = self._before
        while page := await self.store.scan(self._lacking, _RECORDS, before):
            if records := [record for record in page if record.key not in self._rejected]:
                return records
            before = page[-1].created_at, page[-1].id
        return []

    async def _embed(self, records: Sequence[Record]) -> int:
        try:
            vectors = await self.encoder.encode([unpack(record)["content"] for record in records], query=False)
        except Rejected:
            if half := len(records) // 2:
                return await self._embed(records[:half]) + await self._embed(records[half:])
            self._rejected.add(records[0].key)
            return 0
        # Read again, since a revision alone does not show that a memory was erased and saved anew.
        of_text = {record.key: each for record, each in zip(records, vectors, strict=True)}
        revised = [
            with_vectors(record._replace(revision=record.revision + 1), of_text[record.key])
            for record in await self.store.read(ids=[record.id for record in records])
            if record.key in of_text
        ]
        return len(revised) - len(await self.store.write(revised)) if revised else 0
