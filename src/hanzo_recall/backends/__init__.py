"""The built-in backends. Each is imported only when it is enabled."""

from importlib.util import find_spec


def can_measure() -> bool:
    """Whether `measuring` can be imported. The `memory` extra may arrive while a backend is open."""
    return all(map(find_spec, ("numpy", "simsimd")))
