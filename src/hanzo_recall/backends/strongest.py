"""The name under which the plugin docs also give `top_k`."""

from hanzo_recall.backends.bitmaps import top_k as strongest

__all__ = ["strongest"]
