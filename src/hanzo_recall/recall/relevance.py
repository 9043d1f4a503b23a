"""Whether a memory is worth showing to a model that did not ask for it, and what must then go with it."""

import errno
import re
from collections.abc import Sequence
from itertools import pairwise
from math import log2

from hanzo_recall.model import labels, times
from hanzo_recall.model.memory import Memory, kind_of
from hanzo_recall.model.packing import searchable, slot_of, words_of
from hanzo_recall.model.record import Filter, Hit
from hanzo_recall.model.terms import terms_of
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall import corrections, pasted
from hanzo_recall.recall.confidence import CLEAR, WEAK
from hanzo_recall.recall.corrections import Pair
from hanzo_recall.recall.search import ScoredMemory
from hanzo_recall.recall.selection import Selection
from hanzo_recall.recall.words import ERROR, STOP, without_stop_words

# Evidence is a match's confidence, plus these for each word and each pair of adjacent words that the prompt shares.
_FOR_WORD, _MOST_WORDS = 0.1, 4
_FOR_PAIR, _MOST_PAIRS = 0.15, 2
_ENOUGH, _LEAST_CONFIDENCE = 0.6, 0.12
# What `doubt` adds: for each doubling of the store past a small one, and for a name that it does not know.
_SMALL_STORE, _FOR_DOUBLING, _FOR_UNKNOWN_NAME, _MOST_DOUBT = 200, 0.05, 0.25, 0.35
# For pasted text: the shared pairs, times the share of a paragraph's terms that it holds.
_ENOUGH_QUOTED = 0.42
_TYPED_CHARS = 400
_RULE_SHARE = 0.3
_LONGEST_CHAIN = 3

# Words that keep a conversation going, and have no subject.
_FILLER = re.compile(
    r"\b(?:ok(?:ay)?|yes|yeah|yep|sure|thanks?|go (?:ahead|on|for it)|continue|proceed|try|make|get|now)\b",
    re.IGNORECASE,
)
# The first word of each clause, which in an instruction is its verb.
_ACTION = re.compile(
    r"(?:^|[.,;] |\b(?:and|then|please|to|you) )\W*(?:(?:and|then|please|just|let's) )*(\w+)", re.IGNORECASE
)
# Too many rules have these verbs for one of them to pick a rule.
_VAGUE_ACTIONS = frozenset(
    terms_of("add change check create find fix give list look put read run show use write").split()
)
_QUESTION = re.compile(r"[?？]|^\W*(?:wh(?:at|ere|en|y|o|ich)|how)\b", re.IGNORECASE)
_NAME = re.compile(r"(?<=[a-z] )[A-Z]\w+")
_REQUEST = re.compile(r"\W*(?:can|could|would|will) you\b", re.IGNORECASE)
# Such as EADDRINUSE, ERR_REQUIRE_ESM, TS2345 or ORA-01555.
_ERROR_CODE = re.compile(r"\b(?:E[A-Z]+|ERR_[A-Z_]+|[A-Z]{1,5}-?\d{4,5})\b")
_POINTS_AT_CONTEXT = re.compile(r"\b(?:this|that|it|these|those|here)\b", re.IGNORECASE)


class Prompt:
    """A user's prompt or a command's error, with the features that say what bears on it."""

    def __init__(self, text: str) -> None:
        # A few short lines with no error in them were typed.
        if len(text) <= _TYPED_CHARS and ERROR.isdisjoint(terms_of(text).split()):
            text = " ".join(text.splitlines())
        self.query, self.is_pasted = text, pasted.is_pasted(text)
        self._text = "\n".join(part.text for part in pasted.parts_of(text)) if self.is_pasted else _FILLER.sub("", text)
        self.asks = bool(_QUESTION.search(self._text))
        self._all_terms = terms_of(self._text).split()
        self._terms = set(without_stop_words(self._all_terms))
        words = (terms for chunk in self._text.split() for terms in _words_in(chunk))
        self._words = {terms[0]: kept for terms in words if (kept := self._terms.intersection(terms))}

    @property
    def has_subject(self) -> bool:
        return bool(self._words)

    @property
    def is_instruction(self) -> bool:
        return not self.is_pasted and (not self.asks or bool(_REQUEST.match(self._text)))

    async def doubt(self, store: Store, where: Filter, *, by_names: bool = True) -> float:
        """How much more evidence a match needs among these memories.

        Among many, more words are shared by chance. And a name that none of them holds is of another subject.
        """
        names = self._terms_matching(_NAME) if by_names and not self.is_pasted else ()
        total, counts, _ = await store.match(list(names), where, 0)
        by_size = _FOR_DOUBLING * log2(max(total / _SMALL_STORE, 1))
        return min(by_size + _FOR_UNKNOWN_NAME * (0 in counts), _MOST_DOUBT)

    def is_answered_by(self, found: ScoredMemory, doubt: float) -> bool:
        terms = _terms_of(found.memory)
        words = self._shared_words(terms)
        if self.is_quoted_by(found.memory) and (self.is_pasted or words > _MOST_WORDS):
            return True
        if self.shares_error_code(found.memory):
            return True
        if words < 2:
            # One shared word is chance, unless a question is about nothing else, or typos or meaning made the match.
            alone = self.asks if len(self._words) == 1 else True
            return found.confidence >= CLEAR + doubt and alone and not _POINTS_AT_CONTEXT.search(self._text)
        pairs = len(self._adjacent_words() & set(pairwise(terms)))
        if kind_of(found.memory) == "document" and words == 2 and not pairs:
            # A page holds almost any two words.
            return False
        if self.is_pasted or kind_of(found.memory) != "note":
            return found.confidence >= CLEAR
        evidence = found.confidence + _FOR_WORD * min(words, _MOST_WORDS) + _FOR_PAIR * min(pairs, _MOST_PAIRS)
        return found.confidence >= _LEAST_CONFIDENCE and evidence >= _ENOUGH + doubt

    def is_governed_by(self, rule: ScoredMemory, doubt: float) -> bool:
        """A rule shares little with an instruction: often only the action, as in "never push without asking"."""
        terms = _terms_of(rule.memory)
        actions = self._terms_matching(_ACTION) - _VAGUE_ACTIONS
        if (words := self._shared_words(terms)) < 2 and actions.isdisjoint(terms):
            return "meaning" in (rule.signals or ()) and rule.confidence >= WEAK + _FOR_WORD * words + doubt
        return rule.confidence >= _LEAST_CONFIDENCE + doubt or words >= (_RULE_SHARE + doubt) * len(self._words)

    def is_named_by(self, found: ScoredMemory) -> bool:
        """Whether the memory has most of a short error."""
        return found.confidence >= CLEAR and self._shared_words(_terms_of(found.memory)) > 1

    def shares_error_code(self, memory: Memory) -> bool:
        """Whether a note has the text's error code and another of its words, as a fix in the user's own words does."""
        if kind_of(memory) != "note" or _error_codes(self._text).isdisjoint(_error_codes(memory["content"])):
            return False
        return bool(set(_distinctive(_terms_of(memory))) & (self._terms - self._terms_matching(_ERROR_CODE)))

    def is_quoted_by(self, memory: Memory) -> bool:
        """Whether a paragraph of the memory repeats phrases of the text, as the note of a fix repeats its error."""
        own = _distinctive(self._all_terms)
        pairs = set(pairwise(own))
        for paragraph in memory["content"][: 2 * labels.LONG_CHARS].split("\n\n"):
            terms = _distinctive(terms_of(paragraph).split())
            shared = len(pairs.intersection(pairwise(terms)))
            if shared > 1 and shared * len(set(terms).intersection(own)) / len(set(terms)) >= _ENOUGH_QUOTED:
                return True
        return False

    def _terms_matching(self, pattern: re.Pattern[str]) -> set[str]:
        return self._terms.intersection(terms_of(" ".join(pattern.findall(self._text))).split())

    def _shared_words(self, terms: Sequence[str]) -> int:
        held = set(terms)
        return sum(not held.isdisjoint(word) for word in self._words.values())

    def _adjacent_words(self) -> set[tuple[str, str]]:
        return {pair for pair in pairwise(self._all_terms) if all(term in self._words for term in pair)}


async def corrections_of(
    store: Store, selection: Selection, memory: Memory, count: int = 1, least: float = corrections.LISTED
) -> list[Memory]:
    """The newer notes that are likely to correct a memory, or to correct those in turn.

    The closest `count` are included from an affinity of only `least`.
    """
    found: dict[str, Pair] = {}
    # Not from `pack`, whose labels would cost a hook the compiling of their patterns.
    note = Hit(memory["id"], slot_of(memory), times.to_micros(memory["created_at"]), searchable(memory))
    for _ in range(_LONGEST_CHAIN):
        pairs = (await corrections.subject_of(store, selection.where, note, None)).pairs(newer=True)
        likely = corrections.best(pairs, corrections.MOST_LATER, corrections.LIKELY)
        if not (shown := [*likely, *corrections.best(pairs, count, least)]):
            break
        found |= {pair.other.id: pair for pair in shown}
        # A doubtful one may be stale too. It brings its likely corrections, but no further doubtful ones.
        note, count = shown[0].other, count if likely else 0
    return await corrections.memories_of(store, selection, list(found.values()))


def _words_in(chunk: str) -> list[list[str]]:
    """The terms of each word. A name such as `getUser` is one word. Text with no spaces has one for each bigram."""
    terms = terms_of(chunk).split()
    bigrams = [[term] for term in terms if len(term) == 2 and not term.isascii()]
    return [[term for term in terms if term.isascii() or len(term) > 2], *bigrams] if bigrams else [terms]


def _error_codes(text: str) -> set[str]:
    """One of letters alone must be a system error's name, which EMAIL and ERROR are not."""
    return {code for code in _ERROR_CODE.findall(text) if not code.isalpha() or hasattr(errno, code)}


def _terms_of(memory: Memory) -> list[str]:
    return words_of(searchable(memory)).split()


def _distinctive(terms: Sequence[str]) -> list[str]:
    return [term for term in terms if term not in STOP and term not in ERROR and (len(term) > 2 or not term.isascii())]
