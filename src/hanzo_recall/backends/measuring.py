"""Comparing a query's vector with many stored ones, for any backend that does so in this process."""

from typing import Any, Literal

import numpy as np
import simsimd
from numpy.typing import NDArray

from hanzo_recall.model.record import Vectors


def measure(query: Vectors, rows: NDArray[Any], metric: Literal["cosine", "dot"]) -> NDArray[np.float32]:
    """The cosine distance, or the dot product, for each row of signed bytes."""
    if not len(rows):
        return np.empty(0, np.float32)
    # Not with `out=`: SimSIMD 6.5 then drops a reference to None at each call, which in time aborts Python 3.11.
    vector = np.frombuffer(query.data, np.int8)[None]
    return np.asarray(simsimd.cdist(vector, rows, metric=metric, dtype="int8", out_dtype="float32")).ravel()
