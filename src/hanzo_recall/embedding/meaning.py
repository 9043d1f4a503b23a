"""The service's view of the embedder."""

from collections.abc import Sequence
from typing import Any

from hanzo_recall.model.record import Vectors
from hanzo_recall.routing.router import Router


class Meaning:
    """Reads its settings from `router.config.embedding`, which can change while the server runs."""

    def __init__(self, router: Router) -> None:
        self._router = router

    def follow(self) -> None:
        """Turn on the background work of a long-lived server: load the model, and embed what lacks vectors."""

    async def stop(self) -> None:
        """End the background work."""

    async def of_memories(self, texts: Sequence[str]) -> list[Vectors] | None:
        """One `Vectors` for each text, a vector for each of its parts. None while meaning is off."""
        return None

    async def of_queries(self, texts: Sequence[str]) -> list[Vectors] | None:
        """One `Vectors`, of a single vector, for each text. None while meaning is off."""
        return None

    async def status(self) -> dict[str, Any]:
        return {"state": "off"}
