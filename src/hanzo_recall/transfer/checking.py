"""The checks of imported fields."""

from hanzo_recall.export_format import VERSION_FIELD, checked, checked_export, checked_ids, checked_scope

__all__ = ["VERSION_FIELD", "checked", "checked_export", "checked_ids", "checked_scope"]
