"""The few memories that bear on a prompt or on a failed command; usually none."""

import re

from hanzo_recall.model import labels, rules
from hanzo_recall.recall.relevance import Prompt, corrections_of
from hanzo_recall.recall.search import ScoredMemory, search
from hanzo_recall.recall.selection import Selection, only_notes, select
from hanzo_recall.service.quoting import Quotation
from hanzo_recall.service.service import MemoryService

_ROOM_BYTES = 3_000
_MOST_MEMORIES, _MOST_RULES = 3, 2
_MOST_DOUBTFUL, _DOUBTFUL = 3, 0.41
_PROMPT_CHARS = 200_000
_EXIT_CODE = re.compile(r"\A.{0,40}\b(?:exit(?:ed)?|status)\b.{0,30}\d\W?$", re.IGNORECASE | re.MULTILINE)


async def relevant(service: MemoryService, text: str, *, given: set[str] | None = None, thread: str = "") -> str:
    """What answers a question, the fix for a pasted error, and the rules that bear on an instruction.

    It leaves out what is in `given`, and adds to it what it shows. `thread` has the session's own captured turns.
    """
    if not (prompt := Prompt(_ends(text))).has_subject:
        return ""
    store, selection = await service.store(), _selection(service, thread)
    found = await search(store, service.meaning, [prompt.query], selection, _MOST_MEMORIES)
    doubt = await prompt.doubt(store, only_notes(selection.where))
    chosen = [each for each in found if prompt.is_answered_by(each, doubt)]
    if prompt.is_instruction:
        sure = selection.where.having(*(labels.rule(grade) for grade in rules.GRADES[:-1]), labels.PINNED)
        ruling = await search(store, service.meaning, [prompt.query], Selection(sure), _MOST_RULES)
        doubt = await prompt.doubt(store, sure, by_names=False)
        chosen += [each for each in ruling if prompt.is_governed_by(each, doubt)]
    return await _quoted(service, selection, prompt, chosen, given)


async def fixes(service: MemoryService, error: str, *, given: set[str] | None = None, thread: str = "") -> str:
    """Like `relevant`, for the output of a failed command. Commands fail all the time, so it asks for more."""
    if not (prompt := Prompt(_EXIT_CODE.sub("", _ends(error), 1))).has_subject:
        return ""
    selection = _selection(service, thread)
    found = await search(await service.store(), service.meaning, [prompt.query], selection, _MOST_MEMORIES)
    chosen = [
        each
        for each in found
        if prompt.is_quoted_by(each.memory) or prompt.is_named_by(each) or prompt.shares_error_code(each.memory)
    ]
    return await _quoted(service, selection, prompt, chosen, given)


def _ends(text: str) -> str:
    half = _PROMPT_CHARS // 2
    return text if len(text) <= _PROMPT_CHARS else f"{text[:half]}\n{text[-half:]}"


def _selection(service: MemoryService, thread: str) -> Selection:
    where = select(service.caller.reading(None)).where
    return Selection(where.lacking(labels.thread(service.caller.home, thread)) if thread else where)


async def _quoted(
    service: MemoryService,
    selection: Selection,
    prompt: Prompt,
    chosen: list[ScoredMemory],
    given: set[str] | None,
) -> str:
    store, block = await service.store(), Quotation(given, masking=service.config.redact)
    for each in chosen:
        # The model will take the first as its answer, so that one gets the widest search for a correction.
        doubtful = _MOST_DOUBTFUL if each is chosen[0] and prompt.asks else 0
        later = [*each.later, *await corrections_of(store, selection, each.memory, doubtful, _DOUBTFUL)]
        block.add(each.memory, list({other["id"]: other for other in later}.values()), _ROOM_BYTES, at=each.snippet_at)
    return block.finish()
