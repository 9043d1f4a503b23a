"""What a hook tells the model."""

from hanzo_recall.clients.events import Event
from hanzo_recall.service import MemoryService
from hanzo_recall.service.briefing import briefing, relevant


async def context_for(service: MemoryService, event: Event) -> str:
    """Called for each event that takes context, and for each compaction. Empty means silence."""
    match event.kind:
        case "session_start":
            return await briefing(service)
        case "prompt":
            return await relevant(service, event.text)
    return ""
