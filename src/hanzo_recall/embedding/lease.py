"""The right to embed a store's backlog, which one process has at a time."""

import json
import secrets

from hanzo_recall.model import times
from hanzo_recall.plugins.protocol import Store

KEY = "embedding-lease"
TERM = 15 * times.SECOND


class Lease:
    def __init__(self, model: str) -> None:
        self.rival = False
        """Whether a process with another model had it at the last try."""
        self._model = model
        self._holder = secrets.token_hex(8)
        self._note: str | None = None
        self._renewed = 0

    async def take(self, store: Store) -> bool:
        """Take it, or keep it for another term."""
        now = times.now()
        if self._note and abs(now - self._renewed) < TERM // 3:
            return True
        self._note, self.rival = None, False
        old = (await store.state(KEY)).get(KEY)
        if old:
            holder, model, since = json.loads(old)
            # By distance, since the holder's clock may be ahead of ours.
            if holder != self._holder and abs(now - since) < TERM:
                self.rival = model != self._model
                return False
        new = json.dumps([self._holder, self._model, now])
        if await store.swap_state(KEY, old, new):
            self._note, self._renewed = new, now
        return self._note is not None

    async def release(self, store: Store) -> None:
        note, self._note = self._note, None
        if note:
            await store.swap_state(KEY, note, None)
