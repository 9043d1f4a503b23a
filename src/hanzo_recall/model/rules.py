"""Telling a standing rule or preference from a fact or an event, by its grammar and its tags."""

import re
from functools import cache

from hanzo_recall.model.memory import Memory

GRADES = range(6, 0, -1)
"""How surely a note is a rule, the surest first."""

_OPENING_CHARS = 600
_TAGS = ("rule", "pref", "convention", "polic", "guideline", "style", "feedback", "standard", "safety", "etiquette")

_START = r"(?:^|(?<=[.:;!,\n(—-]) ?|(?<=please )|(?<=and )|(?<=but ))"
# After "never", a past or a third-person form tells what happens: "never finished", "never expires".
_BASE_FORM = r"(?! (?:\w+(?:[^e]ed|[^su]s)|got|was|were|had|been|did|ran|saw|came|went|made|took|found|sent)\b)"
_VERB = (
    r"(?:use|keep|write|run|ask|check|put|add|make|give|show|tell|treat|call|name|pin|leave|send|reply|answer|respond"
    r"|confirm|follow|include|mention|state|say|start|stop|wait|take|address|explain|cite|quote|list|report|stick)"
)
_SIGNS = (
    (3, rf"{_START}(?:(?:we|i|you) )?(?:never|always|do not|don'?t|avoid|prefer)\b{_BASE_FORM}"),
    (3, r"^\W*(?:\w+ ){0,2}(?:rules?|preferences?|conventions?|policy|important)(?: \w+){0,3} ?\**:"),
    (3, r"\b(?:from now on|going forward|in (?:the )?future,|under no circumstances|no exceptions?|at all times)"),
    (3, r"\b(?:prefer|like|want|hate|dislike|insist|expect)s\b(?<!it expects)|\bi (?:prefer|like|want|hate|dislike)\b"),
    (2, r"\b(?:user|owner|he|she|they) (?:asked|said|told|requires|does ?n[o']t (?:want|like))\b"),
    (3, r"\b(?:ask|confirm|check with)\b[^.]{0,40}\b(?:before|first)\b|\bwithout (?:asking|\w+ (?:ok|say|go)\b)"),
    (2, r"\b(?:without|needs?|requires?|get)\b[^.]{0,25}\b(?:approval|permission|sign-?off|confirmation|consent)"),
    (2, r"\b(?:must|mustn't|should|shouldn't|shall|forbidden|banned|not allowed|mandatory|off.limits|make sure)\b"),
    (2, rf"\b(?:never|always)\b{_BASE_FORM}|, ever\b|\beverywhere\b"),
    (2, r"\b(?:must|should) (?:not|never|always)\b|\b(?:is|are) (?:not |never |always )?to be \w"),
    (3, r"(?:^|: )no (?!longer|more|such|need)"),
    (1, r"[.,;] no (?!longer|more|such|need)|\bunless\b|\bonly\b"),
    (2, r"(?:^|[.:;] )(?:every|any|all|each|whenever|before|when \w+ing)\b"),
    (1, r"\b(?:needs?|requires?)\b[^.]{0,150}\bbefore\b|\b(?:never|always) (?:want|like)s"),
    (1, r"\b(?:every|any|anything|everything)\b(?! (?:\d|day|night|hour|week|month))"),
    (1, rf"(?:^|[.:;,] ){_VERB} (?!is\b|of\b)"),
    (1, r", (?:not|never) "),
    # Signs of an event, of a fix for one error, and of unfinished work.
    (-2, r"\b(?:was|were|had|did|didn't|got|broke|took|failed|fixed|moved|added|removed|today|yesterday)\b"),
    (-2, r"error|exception(?!s?\b)|\bfix:|\bfail(?:s|ure)|\btodo\b"),
)
# "Always", "never", "must" and "prefers" in German, French, Spanish, Portuguese, Italian, Dutch, Russian, Chinese,
# Japanese and Korean.
_OTHER_LANGUAGES = (
    r"\b(?:immer(?! noch)|niemals|nie(?= \w+ )|bevorzugt|toujours|jamais|préfère|siempre|nunca|prefiere|sempre|prefere"
    r"|preferisce|altijd|nooit|всегда|никогда|нельзя|предпочитает)\b|总是|始终|永远|不要|必须|禁止|偏好|必ず|常に|しないで|항상|절대"
)


def grade_of(memory: Memory) -> int:
    """One of `GRADES`, or 0 if it is no rule."""
    if "kind" in memory or not memory["content"]:
        return 0
    text = memory["content"][:_OPENING_CHARS].lower().replace("’", "'")
    points = 3 * any(tag.lower().startswith(_TAGS) for tag in memory.get("tags", ()))
    for weight, pattern in _patterns():
        if (weight > 0 or points > 1) and pattern.search(text):
            points += weight
    return min(max(points - 1, 0), GRADES[0])


@cache
def _patterns() -> list[tuple[int, re.Pattern[str]]]:
    """The signs against a rule come last, so that a text with no sign for one can skip them."""
    return [(weight, re.compile(pattern)) for weight, pattern in ((3, _OTHER_LANGUAGES), *_SIGNS)]
