"""Query expansion: the terms in a store that a word of a query may stand for.

A store's vocabulary may include the words of memories that the reader cannot see. So these are only guesses, and
a caller must count each under the reader's filter before it uses any.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from string import ascii_lowercase
from typing import NamedTuple

import Stemmer

from hanzo_recall.model.packing import compound_key
from hanzo_recall.model.terms import folded, terms_of
from hanzo_recall.recall.words import STOP

# How much each kind of variant counts, where the word itself counts 1.
_ABBREVIATION, _TYPO, _INFLECTION, _COMPLETION, _PART, _LOOSE = 0.9, 0.85, 0.9, 0.75, 0.6, 0.4
_SHORTEST_TYPO, _SHORTEST_PART, _SHORTEST_COMPOUND = 5, 4, 9
_LONGEST_ACRONYM, _MOST_RUNS = 5, 4
# These may stand inside a name, with or without an initial: "level of detail".
_INSIDE_NAMES = {"of", "and", "the", "to", "for"}

_WORD = re.compile(r"[^\W_]{2,64}")
_NUMERONYM = re.compile(r"([a-z])(\d\d?)([a-z])")
_VOWELS = frozenset("aeiouy")
# What the English stemmer takes off the words that numeronyms shorten.
_ENDINGS = ("", "e", "s", "es", "y", "ity", "ility", "ability", "ation", "ization", "alization", "ance", "al", "ment")


class Variant(NamedTuple):
    text: str
    """A term, or several in a row."""
    stands_for: tuple[str, ...]
    """Terms of the query."""
    weight: float


class Word(NamedTuple):
    term: str
    spelling: str
    """As it was typed, in lower case and without accents."""
    known: bool
    """Some memory has its term."""


def spellings_of(texts: Iterable[str], terms: Sequence[str]) -> dict[str, str]:
    """For each of the terms that comes from a whole word, that word as it was typed."""
    found = {terms_of(word).partition(" ")[0]: word for text in texts for word in _WORD.findall(text)}
    return {term: found[term] for term in terms if term in found and not term.isdigit()}


def prefixes_for(words: Iterable[Word], *, any_first_letter: bool) -> set[str]:
    """The parts of the vocabulary that `in_vocabulary` needs."""
    prefixes = set()
    for term, spelling, known in words:
        if len(spelling) < 3:
            continue
        prefixes.add(term[:3] if known else term[0])
        if key := compound_key(term):
            prefixes.add(key)
        if not known and len(spelling) >= _SHORTEST_TYPO:
            prefixes.update((spelling[1:4], spelling[1] + spelling[0] + spelling[2]))
            if any_first_letter and spelling.isascii():
                prefixes.update(letter + rest for letter in ascii_lowercase for rest in (spelling[:3], spelling[1:4]))
    return prefixes


def in_vocabulary(word: Word, vocabulary: Iterable[str], *, foreign: bool) -> Iterator[Variant]:
    """`foreign` says that the text is not in English, so that stored terms still have their endings."""
    term, spelling, known = word
    if len(spelling) < 3:
        return
    key, start, inner = compound_key(term), spelling[:3], (spelling[1:3], spelling[2:4], spelling[3:5])
    # With one edit, one of two separate pairs of letters stays whole. Few terms pass this quick test.
    near = re.compile("|".join(map(re.escape, {spelling[:2], *inner} - {""}))).search if not known else None
    for other in vocabulary:
        weight = 0.0
        if key and other.startswith(key):
            weight = _PART if foreign or not known else _LOOSE
        elif other == term or not other.isalpha():
            continue
        elif other.startswith(start):
            weight = _with_other_ending(word, other, foreign)
        if not known and weight < _TYPO:
            if near and near(other) and _is_typo(word, other):
                weight = _TYPO
            elif not weight and other[0] == spelling[0]:
                weight = _as_abbreviation(spelling, other)
        if weight:
            yield Variant(other, (term,), weight)


def derived(words: Sequence[Word]) -> Iterator[Variant]:
    """Variants that follow from the query alone: a11y for accessibility, acronyms, and the ends of compounds."""
    for at, (term, spelling, known) in enumerate(words):
        if not known and len(spelling) >= _SHORTEST_COMPOUND and spelling.isalpha():
            yield Variant(f"{spelling[0]}{len(spelling) - 2}{spelling[-1]}", (term,), _ABBREVIATION)
            for cut in range(_SHORTEST_PART, len(spelling) - _SHORTEST_PART + 1):
                yield Variant(terms_of(spelling[cut:]), (term,), _PART)
        for end in range(at + 2, min(at + _LONGEST_ACRONYM, len(words)) + 1):
            run = words[at:end]
            terms, unknown = tuple(each.term for each in run), sum(not each.known for each in run)
            # Two initials often spell something else.
            if unknown or len(run) > 2:
                initials = terms_of("".join(each.spelling[0] for each in run))
                yield Variant(initials, terms, _ABBREVIATION if len(run) > 2 else _PART)
            if len(run) == 2:
                yield Variant(terms_of(run[0].spelling + run[1].spelling), terms, _ABBREVIATION)


def may_be_acronym(typed: str) -> bool:
    return 2 <= len(typed) <= _LONGEST_ACRONYM and typed.isalpha() and (typed.isupper() or _VOWELS.isdisjoint(typed))


def spelled_out(word: Word, texts: Iterable[str]) -> dict[Variant, int]:
    """The runs of terms in these texts whose initials spell the word, and how often each occurs.

    If there are many, those that occur once are taken for chance.
    """
    pattern = f" (?:(?:{'|'.join(_INSIDE_NAMES)}) )?".join(f"{re.escape(letter)}[a-z]+" for letter in word.spelling)
    found = re.findall(f" ({pattern})(?= )", " \n ".join(["", *texts, ""]))
    runs = Counter(run for run in found if STOP.isdisjoint(set(run.split()) - _INSIDE_NAMES) and _has_ends(run))
    if len(runs) > _MOST_RUNS:
        runs = Counter({run: count for run, count in runs.items() if count > 1})
    weight = 1.0 if len(word.spelling) > 2 else _COMPLETION
    return {Variant(run, (word.term,), weight): count for run, count in runs.items()}


def _has_ends(run: str) -> bool:
    return run.partition(" ")[0] not in STOP and run.rpartition(" ")[2] not in STOP


def word_of(term: str, typed: str, known: bool) -> Word:
    return Word(term, folded(typed), known)


def _with_other_ending(word: Word, other: str, foreign: bool) -> float:
    """Another inflection, a word that it begins, or one that begins it."""
    term, spelling, known = word
    if (foreign or not known) and any(each.stemWord(spelling) == each.stemWord(other) for each in _stemmers()):
        return _INFLECTION if foreign else _COMPLETION
    if other.startswith(spelling) or (len(term) > _SHORTEST_PART and other.startswith(term)):
        if known:
            return _LOOSE * (len(spelling) >= _SHORTEST_PART)
        return _COMPLETION if len(spelling) >= _SHORTEST_PART else _PART
    if spelling.startswith(other) and len(other) >= _SHORTEST_PART:
        # What is typed may go on past the stem: "authentic" for authentication, whose stem is "authent".
        return _LOOSE if known else _COMPLETION if len(other) > _SHORTEST_TYPO else _PART
    return 0.0


def _is_typo(word: Word, other: str) -> bool:
    """Stored terms are stems, and a typo may keep the stemmer from working. So its start is compared too."""
    term, spelling, _ = word
    if len(spelling) < _SHORTEST_TYPO or len(other) < _SHORTEST_TYPO - 1 or len(other) > len(spelling) + 1:
        return False
    forms = [term, spelling]
    if len(other) > _SHORTEST_TYPO:
        forms += (spelling[: len(other) + step] for step in (-1, 0, 1))
    return any(_one_edit_apart(form, other) for form in forms)


def _one_edit_apart(one: str, other: str) -> bool:
    """One letter added, dropped or changed, or two swapped."""
    if abs(len(one) - len(other)) > 1:
        return False
    same = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
    one, other = one[same:], other[same:]
    swapped = one[:2] == other[1::-1] and one[2:] == other[2:]
    return one[1:] == other[1:] or one[1:] == other or one == other[1:] or swapped


def _as_abbreviation(spelling: str, other: str) -> float:
    """k8s for kubernetes, and pkg for package or the reverse."""
    if numeronym := _NUMERONYM.fullmatch(spelling):
        lengths = {len(other + ending) for ending in _ENDINGS if (other + ending).endswith(numeronym[3])}
        return _COMPLETION * (len(other) > _SHORTEST_TYPO and int(numeronym[2]) + 2 in lengths)
    short, long = (spelling, other) if len(spelling) < len(other) else (other, spelling)
    if len(short) < 3 or not short.isascii() or not _VOWELS.isdisjoint(short[1:]):
        return 0.0
    letters = iter(long)
    return _PART * all(letter in letters for letter in short)


@cache
def _stemmers() -> list[Stemmer.Stemmer]:
    return [Stemmer.Stemmer(name) for name in Stemmer.algorithms() if name not in ("english", "porter")]
