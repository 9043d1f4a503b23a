"""The built-in backends. Each is imported only when it is enabled."""

from importlib.util import find_spec

from hanzo_recall.model.record import Hit, Vectors

_SIGN_DIGITS = b"0" + b"1" * 127 + b"0" * 128


def can_compare_vectors() -> bool:
    """Whether `similarity` can be imported. The `memory` extra may be installed while a backend is open."""
    return all(map(find_spec, ("numpy", "simsimd")))


def closest_hits(query: Vectors, hits: list[Hit], limit: int) -> list[Hit]:
    """The `limit` closest of the hits that have vectors."""
    candidates = [(at, hit.vectors) for at, hit in enumerate(hits) if hit.vectors]
    if len(candidates) <= limit:
        return [hits[at] for at, _ in candidates]
    from hanzo_recall.backends.similarity import rescore

    return [hits[at] for at in rescore(query, candidates, limit)]


def sign_digits(data: bytes, dims: int) -> list[bytes]:
    """Binary quantization: for each vector in `Vectors.data`, a "1" for each positive dimension and else a "0"."""
    digits = data.translate(_SIGN_DIGITS)
    return [digits[at : at + dims] for at in range(0, len(digits), dims)]
