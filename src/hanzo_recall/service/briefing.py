"""The briefing that starts a session: standing rules, where the last session left off, and recent notes."""

import re

from hanzo_recall.model import labels, rules
from hanzo_recall.model.kinds import BY_HOOK
from hanzo_recall.model.memory import Memory
from hanzo_recall.model.packing import stated_at
from hanzo_recall.model.record import Filter
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall.browsing import newest
from hanzo_recall.recall.relevance import corrections_of
from hanzo_recall.recall.selection import Selection, only_notes, select
from hanzo_recall.service.quoting import Quotation
from hanzo_recall.service.service import MemoryService

BRIEFING_BYTES = 4_000

# How full the briefing may be after each part, which keeps room for the parts that follow.
_AFTER_PINS, _AFTER_RULES, _AFTER_DOUBTFUL_RULES = 0.6, 0.78, 0.55
_COUNT_BYTES = 60
_MOST_LISTED, _MOST_CAPTURED = 50, 5
_SMALLEST_ENTRY_BYTES = 80

# The parts of a captured turn that are shown, each with its room in bytes.
_TURN_PARTS = {"User: ": 140, "Agent: ": 260, "Changed: ": 90}
_SUMMARY_BYTES = 480
_PRESENT_STATE = re.compile(
    r"^[\W\d]{0,10}(?:current (?:work|state|status)|pending tasks|(?:optional )?next steps?)\W{0,4}(?::|$)",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?]) |(?<=[。！？])|(?<=[^:\s]) ?\n")


async def briefing(
    service: MemoryService,
    scope: str | None = None,
    *,
    given: set[str] | None = None,
    new_session: bool = True,
) -> str:
    """For the caller's usual scopes, or for an agent whose project is `scope`. Empty if there is nothing to say.

    It leaves out what is in `given`, and adds to it what it shows.
    """
    store, selection = await service.store(), select(service.caller.reading([scope, "global"] if scope else None))
    block, room = Quotation(given, masking=service.config.redact), BRIEFING_BYTES - _COUNT_BYTES

    async def fill(where: Filter, share: float, *, gaps: bool = True) -> None:
        limit = int(room * share)
        if block.size + _SMALLEST_ENTRY_BYTES > limit:
            return
        for memory in await newest(store, Selection(where), _MOST_LISTED, None):
            if block.size + _SMALLEST_ENTRY_BYTES > limit:
                return
            later = [] if memory in block else await corrections_of(store, selection, memory)
            if not block.add(memory, later, limit) and not gaps:
                return

    pinned = selection.where.having(labels.PINNED)
    await fill(pinned, _AFTER_PINS)
    for grade in rules.GRADES:
        await fill(selection.where.having(labels.rule(grade)), _AFTER_RULES if grade > 1 else _AFTER_DOUBTFUL_RULES)
    own = select(service.caller.reading(scope or service.caller.home, inherited=False))
    if new_session and (last := await _last_captured(store, own)) and (text := _left_off(last, block.masked(last))):
        block.add({**last, "content": text}, [], room, fields={"last_session": True})
    await fill(only_notes(selection.where.lacking(labels.PINNED)), 1, gaps=False)
    await fill(pinned, 1)
    more = sum((await store.tally([labels.CURRENT], selection.where)).values()) - len(block)
    text = block.finish()
    count = f"{more:,} more are not shown; recall finds them." if more > 0 and (text or new_session) else ""
    return f"{text}\n{count}".strip()


async def _last_captured(store: Store, selection: Selection) -> Memory | None:
    """The latest turn or summary that a hook saved. A session's summary is rewritten at each compaction."""
    where = selection.where.having(labels.kind("conversation")).having(labels.tag("summary"), *BY_HOOK)
    return max(await newest(store, Selection(where), _MOST_CAPTURED, None), key=stated_at, default=None)


def _left_off(memory: Memory, text: str) -> str:
    """Of a summary, the present state. Of a turn, the request, the outcome and the files."""
    if "summary" in memory.get("tags", ()):
        state = _PRESENT_STATE.search(text)
        return _sentences(text[state.start() if state else 0 :], _SUMMARY_BYTES)
    parts = re.split(r"\n\n(?=Agent: |Changed: |Got past: )", text)
    shown = (_sentences(part, room) for name, room in _TURN_PARTS.items() for part in parts if part.startswith(name))
    return "\n".join(filter(None, shown))


def _sentences(text: str, room: int) -> str:
    """As many whole sentences as fit in `room` bytes. One that ends in a colon leads to something that is not there."""
    text = re.sub(r"\s*\n\s*", "\n", text[: 4 * room].strip())
    start = text.encode()[:room].decode(errors="ignore")
    if start == text and not text.endswith(":"):
        return text
    if ends := [found.start() for found in _SENTENCE_END.finditer(start)]:
        return start[: ends[-1]]
    return "" if start == text else f"{start.rpartition(' ')[0] or start}…"
