"""Embedding the memories that have no vectors, or those of another model.

What remains is read from the store's labels, so the work resumes wherever it stopped. A memory has the vectors of one
model, so a store records which model it uses and whose choice that was. Only that user's change of model, or an
explicit request, replaces its vectors.
"""

import asyncio
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from hanzo_recall.background.lease import Lease
from hanzo_recall.embedding.protocol import Rejected
from hanzo_recall.errors import RecallError
from hanzo_recall.model import labels
from hanzo_recall.model.packing import unpack, with_vectors
from hanzo_recall.model.record import Filter, Record
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.plugins.state import get_entry

if TYPE_CHECKING:
    from hanzo_recall.embedding.encoder import Encoder

LEASE = "lease/embedding"
LEASE_SECONDS = 15
_CHOICE = "shared/embedding-model"
_UNWANTED = (labels.FORGOTTEN, labels.PURGED)
_RECORDS = 64
_CHARS = 12_000
# More than a model on this machine embeds in a second.
_MANY = 500
# Rest this many times as long as the last look for work took.
_REST = 100
_LONGEST_REST = 60


async def progress_of(store: Store, model: str) -> tuple[int, int]:
    """How many memories have this model's vectors, and how many should."""
    label = labels.model(model)
    counts = await store.tally([labels.STATES, label], Filter(without=_UNWANTED))
    return counts.pop(label, 0), sum(counts.values())


class Backlog:
    """`user` stands for the config that chose the encoder's model."""

    def __init__(self, encoder: "Encoder", store: Store, user: str) -> None:
        self.encoder, self.store = encoder, store
        self.behind = False
        """Whether memories were waiting at the last look."""
        self.other_model = False
        """Whether the store is embedded with another model, which this process leaves alone."""
        self.choice_read = False
        self._choice = json.dumps([encoder.model, user])
        self._user = user
        self._lease = Lease(store, LEASE, LEASE_SECONDS)
        self._next_look = 0.0
        self._before: tuple[int, str] | None = None
        self._rejected: set[tuple[str, int]] = set()
        self._replacing = False
        self._stepping = asyncio.Lock()

    async def read_choice(self) -> str:
        """The entry of the store's model. The first process to ask makes its own model the store's."""
        self.choice_read = True
        while not (choice := await get_entry(self.store, _CHOICE)):
            await self.store.swap_state(_CHOICE, None, self._choice)
        return choice

    async def step(self, *, requested: bool) -> int | None:
        """Embed the next few, newest first, and return how many. None means that there is nothing to do now."""
        async with self._stepping:
            records = await self._look(requested) if requested or time.monotonic() >= self._next_look else []
            # After replacing another model's vectors, keep the lease, or a server with that model would undo the work.
            if not (records or self._replacing):
                await self._lease.release()
            elif not await self._lease.acquire(model=self.encoder.model):
                self.other_model |= self.behind and self._lease.fields.get("model") != self.encoder.model
            elif records:
                if any(record.vectors for record in records):
                    self._replacing = True
                    if json.loads(choice := await self.read_choice())[0] != self.encoder.model:
                        await self.store.swap_state(_CHOICE, choice, self._choice)
                count = await self._embed(records)
                self._before, self._next_look = (records[-1].created_at, records[-1].id), 0
                return count
            return None

    async def is_long(self) -> bool:
        """Whether too many wait for a call to finish them. Then `behind` and `other_model` are brought up to date."""
        embedded, total = await progress_of(self.store, self.encoder.model)
        if long := total - embedded > _MANY:
            await self._look(requested=False)
            self._next_look = 0
        return long

    async def close(self) -> None:
        # If the store is down, the lease runs out by itself.
        with suppress(RecallError, TimeoutError):
            async with asyncio.timeout(1):
                await self._lease.release()

    async def _look(self, requested: bool) -> list[Record]:
        """The next records of this pass, or the first of a new one."""
        began = time.monotonic()
        model, user = json.loads(await self.read_choice())
        self.other_model = model != self.encoder.model and user != self._user and not requested
        self._replacing &= not self.other_model
        done = {self.encoder.model, model} if self.other_model else {self.encoder.model}
        lacking = Filter(without=(*map(labels.model, done), *_UNWANTED))
        records = await self._from_here(lacking)
        if not records and self._before:
            self._before = None
            records = await self._from_here(lacking)
        self.behind = bool(records)
        self._next_look = began + min(_REST * (time.monotonic() - began), _LONGEST_REST)
        size = 0
        for taken, record in enumerate(records):
            size += len(record.body)
            if taken and size > _CHARS:
                return records[:taken]
        return records

    async def _from_here(self, lacking: Filter) -> list[Record]:
        before = self._before
        while page := await self.store.scan(lacking, _RECORDS, before):
            wanted = (record for record in page if not (self.other_model and record.vectors))
            if records := [record for record in wanted if (record.id, record.revision) not in self._rejected]:
                return records
            before = page[-1].created_at, page[-1].id
        return []

    async def _embed(self, records: Sequence[Record]) -> int:
        texts = [unpack(record)["content"] for record in records]
        try:
            vectors = dict(zip(texts, await self.encoder.encode(texts, query=False), strict=True))
        except Rejected:
            if half := len(records) // 2:
                return await self._embed(records[:half]) + await self._embed(records[half:])
            self._rejected.add((records[0].id, records[0].revision))
            return 0
        # Read again, since a memory may have changed while it was being embedded.
        revised = [
            with_vectors(record._replace(revision=record.revision + 1), vectors[text])
            for record in await self.store.read(ids=[record.id for record in records])
            if (text := unpack(record)["content"]) in vectors
        ]
        return len(revised) - len(await self.store.write(revised)) if revised else 0
