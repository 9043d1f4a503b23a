"""What a hook tells the model, and what it has told it since the session's last compaction."""

from hanzo_recall.atomic import read_json_object
from hanzo_recall.clients import state
from hanzo_recall.clients.events import Event
from hanzo_recall.service import MemoryService
from hanzo_recall.service.briefing import briefing
from hanzo_recall.service.reminding import fixes, relevant


async def context_for(service: MemoryService, event: Event) -> str:
    """Called for each event that takes context, and for each compaction. Empty means silence."""
    file = state.session_file(event.client, event.session, "shown")
    before = read_json_object(file) if event.session else {}
    given = set(before.get("given", ()))
    # The session's own turns are in its context, until a compaction.
    compacted = bool(before.get("compacted")) or event.kind == "compaction" or event.cause == "compact"
    thread = "" if compacted else f"{event.client}/{event.session}"
    context = ""
    match event.kind:
        case "session_start":
            given = given if event.cause == "resume" else set()
            context = await briefing(service, given=given, new_session=event.cause not in ("resume", "compact"))
        case "prompt":
            context = await relevant(service, event.text, given=given, thread=thread)
        case "failed_command":
            context = await fixes(service, event.text, given=given, thread=thread)
        # A client may report a compaction after it has asked for the briefing that follows it.
        case "compaction" if not before.get("just_briefed"):
            given = set()
    after = {"given": sorted(given), "compacted": compacted, "just_briefed": event.cause == "compact"}
    if event.session and after != before:
        state.save(file, after)
    return context
