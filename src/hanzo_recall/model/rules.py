"""Telling a standing rule or preference from a fact or an event, by its grammar and its tags."""

import re
from collections.abc import Callable
from functools import cache

from hanzo_recall.model.memory import Memory

GRADES = range(6, 0, -1)
"""How surely a note is a rule, the surest first."""

_OPENING_CHARS = 600
_TAGS = ("rule", "pref", "convention", "polic", "guideline", "style", "feedback", "standard", "safety", "etiquette")

# A pattern that begins with a plain space is searched several times faster than one that begins with `\b`. So each
# sign below is matched after a space, and a space is put before the text and after each of these characters.
_BEFORE_WORDS = '\n\t\xa0("“„«¡*`[—'
_TEXT_START = r"(?<=^ )"
_SENTENCE_START = rf"(?:{_TEXT_START}|(?<=[.:;] ))"
_CLAUSE_START = rf"(?:{_TEXT_START}|(?<=[.:;!,\n(—-] )|(?<=please )|(?<=and )|(?<=but ))"
# After "never", a past or a third-person form tells what happens: "never finished", "never expires".
_BASE_FORM = r"(?! (?:\w+(?:[^e]ed|[^su]s)|got|was|were|had|been|did|ran|saw|came|went|made|took|found|sent)\b)"
_VERB = (
    r"(?:use|keep|write|run|ask|check|put|add|make|give|show|tell|treat|call|name|pin|leave|send|reply|answer|respond"
    r"|confirm|follow|include|mention|state|say|start|stop|wait|take|address|explain|cite|quote|list|report|stick)"
)
_SIGNS = (
    (3, rf"(?=[wiynadp]){_CLAUSE_START}(?:(?:we|i|you) )?(?:never|always|do not|don'?t|avoid|prefer)\b{_BASE_FORM}"),
    (3, rf"{_TEXT_START}\W*(?:\w+ ){{0,2}}(?:rules?|preferences?|conventions?|policy|important)(?: \w+){{0,3}}[ *]*:"),
    (3, r"from now on|going forward|in (?:the )?future,|under no circumstances|no exceptions?|at all times"),
    (3, r"(?:prefer|like|want|hate|dislike|insist|expect)s\b(?<!it expects)|i (?:prefer|like|want|hate|dislike)\b"),
    (2, r"(?:user|owner|he|she|they) (?:asked|said|told|requires|does ?n[o']t (?:want|like))\b"),
    (3, r"(?:ask|confirm|check with)\b[^.]{0,40}\b(?:before|first)\b|without (?:asking|\w+ (?:ok|say|go)\b)"),
    (2, r"(?:without|needs?|requires?|get)\b[^.]{0,25}\b(?:approval|permission|sign-?off|confirmation|consent)"),
    (2, r"(?:must|mustn't|should|shouldn't|shall|forbidden|banned|not allowed|mandatory|off.limits|make sure)\b"),
    (2, rf"(?:never|always)\b{_BASE_FORM}|ever\b(?<=, ever)|everywhere\b"),
    (2, r"(?:must|should) (?:not|never|always)\b|(?:is|are) (?:not |never |always )?to be \w"),
    (3, r"no(?:(?<=^ no)|(?<=: no)) (?!longer|more|such|need)"),
    (1, r"no(?<=[.,;] no) (?!longer|more|such|need)|unless\b|only\b"),
    (2, rf"{_SENTENCE_START}(?:every|any|all|each|whenever|before|when \w+ing)\b"),
    (1, r"(?:needs?|requires?)\b[^.]{0,150}\bbefore\b|(?:never|always) (?:want|like)s"),
    (1, r"(?:every|any|anything|everything)\b(?! (?:\d|day|night|hour|week|month))"),
    (1, rf"(?:{_SENTENCE_START}|(?<=, )){_VERB} (?!is\b|of\b)"),
    (1, r"(?<=, )(?:not|never) "),
    # "Always", "never", "must" and "prefers" in German, French, Spanish, Portuguese, Italian, Dutch and Russian.
    (
        3,
        r"(?:immer(?! noch)|niemals|nie(?= \w+ )|bevorzugt|toujours|jamais|préfère|siempre|nunca|prefiere|sempre"
        r"|prefere|preferisce|altijd|nooit|всегда|никогда|нельзя|предпочитает)\b",
    ),
)
# The same in Chinese, Japanese and Korean, where no space need come first.
_UNSPACED_SIGNS = "总是|始终|永远|不要|必须|禁止|偏好|必ず|常に|しないで|항상|절대"
# Signs of an event, and of a fix for one error or unfinished work. Each takes two points away.
_SIGNS_AGAINST = (
    r"\b(?:was|were|had|did|didn't|got|broke|took|failed|fixed|moved|added|removed|today|yesterday)\b",
    r"error|exception(?!s?\b)|\bfix:|\bfail(?:s|ure)|\btodo\b",
)


def grade_of(memory: Memory) -> int:
    """One of `GRADES`, or 0 if it is no rule."""
    if "kind" in memory or not memory["content"]:
        return 0
    text = " " + memory["content"][:_OPENING_CHARS].lower().replace("’", "'")
    for char in _BEFORE_WORDS:
        if char in text:
            text = text.replace(char, char + " ")
    points = sum([weight for weight, search in _searches() if search(text)])
    points += 3 * (not text.isascii() and bool(re.search(_UNSPACED_SIGNS, text)))
    points += 3 * any(tag.lower().startswith(_TAGS) for tag in memory.get("tags", ()))
    if points > 1:
        points -= 2 * sum(bool(re.search(sign, text)) for sign in _SIGNS_AGAINST)
    return min(max(points - 1, 0), GRADES[0])


@cache
def _searches() -> list[tuple[int, Callable[[str], object]]]:
    return [(weight, re.compile(f" (?:{sign})").search) for weight, sign in _SIGNS]
