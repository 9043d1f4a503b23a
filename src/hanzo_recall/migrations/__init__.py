"""Bringing what earlier releases stored to the present format."""

from hanzo_recall.migrations.stores import Migrator, ensure_format

__all__ = ["Migrator", "ensure_format"]
