"""What an embedder plugin implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from hanzo_recall.errors import RecallError

EMBEDDERS = "hanzo_recall.embedders"
"""The entry-point group."""

Downloading = Callable[[float, str], None]
"""Called while a model is being fetched, with the seconds that are worth waiting in all, and a line for the user."""


class EmbeddingError(RecallError):
    """The embedder failed. Keyword search goes on, and the embedder is started again later."""


class Rejected(EmbeddingError):
    """The embedder works, but will not take one of these texts."""


def explain(error: Exception) -> str:
    if isinstance(error, RecallError):
        return str(error)
    return f"The embedder failed ({error!r:.300}). Check the `embedding` settings and the model's files."


class Embedder(ABC):
    """Its constructor takes the `embedding` settings as keyword arguments, and runs in a thread."""

    name: str
    """The model's name, for people. It holds no secret."""
    knows_its_weights = False
    """Whether the identity covers the weights. If not, the vector of a fixed text tells models apart."""

    @abstractmethod
    async def start(self, downloading: Downloading) -> str:
        """Get ready without blocking the event loop, and return the model's identity.

        The identity must change with anything that changes a memory's vector.
        """

    @abstractmethod
    async def embed(self, texts: Sequence[str], *, query: bool) -> Any:
        """A row of floats for each text, as lists or an array. The rows need not have unit length."""

    async def close(self) -> None:
        """Release everything. It is also called after a failed start."""
        return
