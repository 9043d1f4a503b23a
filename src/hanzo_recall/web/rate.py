"""A limit on requests a second, for each of many callers."""

from time import monotonic

_BURST_SECONDS = 10
_CALLERS = 10_000


class RateLimit:
    """A token bucket for each caller, which allows a burst of ten seconds' worth of requests."""

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._full_at: dict[str, float] = {}

    def wait(self, caller: str) -> float:
        """Count a request and return 0, or else the seconds until one is allowed."""
        now = monotonic()
        full_at = max(self._full_at.pop(caller, now), now)
        wait = max(full_at + 1 / self.per_second - now - _BURST_SECONDS, 0)
        self._full_at[caller] = full_at if wait else full_at + 1 / self.per_second
        if len(self._full_at) > _CALLERS:
            del self._full_at[next(iter(self._full_at))]
        return wait
