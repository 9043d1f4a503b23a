"""The one loop for work that is tried again, or a condition that is polled."""

import asyncio
import random
from math import inf
from time import monotonic
from typing import Self


class Attempts:
    """Yields 0 at once, then 1, 2... after a pause each, until `seconds` have passed.

        async for _ in Attempts(pause=0.05, seconds=30):
            if await ready():
                return
        raise Unavailable(...)

    Each pause is `pause` seconds on average. It is random, so that processes that collided do not collide again.
    """

    def __init__(self, pause: float, seconds: float = inf) -> None:
        self._pause, self._deadline, self._number = pause, monotonic() + seconds, -1

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> int:
        self._number += 1
        if self._number:
            if monotonic() > self._deadline:
                raise StopAsyncIteration
            await asyncio.sleep(self._pause * random.uniform(0.5, 1.5))
        return self._number
