"""The one front door: every interface parses, calls the service, and prints."""

from hanzo_recall.service.service import MemoryService

__all__ = ["MemoryService"]
