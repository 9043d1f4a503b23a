"""Query expansion: the terms in a store that a word of a query may stand for.

A store's vocabulary may include the words of memories that the reader cannot see. So these are only guesses, and
a caller must count each under the reader's filter before it uses any.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from operator import eq
from string import ascii_lowercase
from typing import NamedTuple

import Stemmer

from hanzo_recall.model.packing import MARK, compound_key
from hanzo_recall.model.terms import folded, terms_of
from hanzo_recall.recall.words import STOP

# How much each kind of variant counts, where the word itself counts 1.
_ABBREVIATION, _TYPO, _INFLECTION, _COMPLETION, _PART, _LOOSE = 0.9, 0.85, 0.9, 0.75, 0.6, 0.4
_SHORTEST_TYPO, _SHORTEST_PART, _SHORTEST_COMPOUND = 5, 4, 9
_FEW_WORDS = 3
_LONGEST_ACRONYM, _LONGEST_NAME, _MOST_RUNS = 5, 4, 4
# These may stand inside a name, with or without an initial: "level of detail".
_INSIDE_NAMES = frozenset(("of", "and", "the", "to", "for"))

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
    by_initials: bool = False
    """One side is the initials of the other, which is often chance."""


class Word(NamedTuple):
    term: str
    spelling: str
    """As it was typed, in lower case and without accents."""
    known: bool
    """Some memory has its term."""


def spellings_of(texts: Iterable[str], terms: Sequence[str]) -> dict[str, str]:
    """For each of the terms that comes from a whole word, that word as it was typed."""
    found = {terms_of(word).partition(" ")[0]: word for text in texts for word in _WORD.findall(text)}
    return {term: found[term] for term in terms if term in found and not term.isdigit() and folded(found[term]).strip()}


def prefixes_for(words: Iterable[Word], *, foreign: bool) -> set[str]:
    """The parts of the vocabulary that `in_vocabulary` needs."""
    prefixes = set()
    for term, spelling, known in words:
        if len(spelling) < 3:
            continue
        prefixes.add(term[:3] if known else term[0])
        if (foreign or not known) and (key := compound_key(term)):
            prefixes.add(key)
    return prefixes


def in_vocabulary(word: Word, vocabulary: Mapping[str, Sequence[str]], *, foreign: bool) -> Iterator[Variant]:
    """`vocabulary` is by first character. `foreign` says that the text is not in English, and keeps its endings."""
    term, spelling, known = word
    if len(spelling) < 3:
        return
    # The vocabulary may be large, so quick tests narrow it down first.
    others = [other for other in vocabulary.get(spelling[0], ()) if other != term]
    start, weights = spelling[:3], dict[str, float]()
    if not known:
        abbreviated = _VOWELS.isdisjoint(spelling[1:]) or _NUMERONYM.fullmatch(spelling)
        short = others if abbreviated else [each for each in others if _VOWELS.isdisjoint(each)]
        weights |= {other: _as_abbreviation(spelling, other) for other in short}
    alike = [other for other in others if other.startswith(start)]
    weights |= {other: weight for other in alike if (weight := _with_other_ending(word, other, foreign))}
    if not known and len(spelling) >= _SHORTEST_TYPO:
        # After an edit to the second or third letter, the fourth and fifth are within one place of where they were.
        pairs = spelling[1:3], spelling[2:4], spelling[3:5], spelling[4:6]
        alike += [other for other in others if other[3:5] in pairs or other[2:4] in pairs or other[4:6] in pairs]
        weights |= {other: _TYPO for other in alike if weights.get(other, 0) < _TYPO and _is_typo(word, other)}
    yield from (Variant(other, (term,), weight) for other, weight in weights.items() if weight and other.isalpha())
    if (foreign or not known) and (key := compound_key(term)):
        yield from (Variant(other, (term,), _PART) for other in vocabulary.get(MARK, ()) if other.startswith(key))


def completions(term: str, start: str, vocabulary: Iterable[str]) -> Iterator[Variant]:
    """The terms that begin with `start`, and the stems that it runs past."""
    for other in vocabulary:
        if other != term and (other.startswith(start) or (len(other) >= _SHORTEST_TYPO and start.startswith(other))):
            yield Variant(other, (term,), _INFLECTION)


def derived(words: Sequence[Word], *, few: bool) -> Iterator[Variant]:
    """Variants that follow from the query alone: a11y for accessibility, acronyms, and the ends of compounds.

    Unless the query found `few` memories, only runs with a word that no memory holds are tried.
    """
    for at, (term, spelling, known) in enumerate(words):
        if not known and len(spelling) >= _SHORTEST_COMPOUND and spelling.isalpha():
            yield Variant(f"{spelling[0]}{len(spelling) - 2}{spelling[-1]}", (term,), _ABBREVIATION)
            for cut in range(_SHORTEST_PART, len(spelling) - _SHORTEST_PART + 1):
                yield Variant(terms_of(spelling[cut:]), (term,), _PART)
        if not known and len(spelling) >= _SHORTEST_TYPO:
            # The vocabulary is searched by first letter, so a typo there is guessed.
            fixes = [spelling[1:], spelling[1] + spelling[0] + spelling[2:]]
            if few and len(words) <= _FEW_WORDS:
                fixes += (letter + rest for letter in ascii_lowercase for rest in (spelling, spelling[1:]))
            yield from (Variant(terms_of(fix), (term,), _COMPLETION) for fix in fixes)
        for end in range(at + 2, min(at + _LONGEST_NAME, len(words)) + 1):
            run = words[at:end]
            terms, unknown = tuple(each.term for each in run), not all(each.known for each in run)
            # Initials often spell something else, so they count for little.
            initials = "".join(each.spelling[0] for each in run)
            if (unknown or (few and len(run) > 2)) and initials.startswith(stem := terms_of(initials)):
                yield Variant(stem, terms, _PART, by_initials=True)
            if len(run) == 2 and (unknown or few):
                yield Variant(terms_of(run[0].spelling + run[1].spelling), terms, _ABBREVIATION)


def as_acronym(word: Word, typed: str, *, alone: bool) -> Word | None:
    """The word with only its initials, if it may be an acronym: SSO, PRs, dlq or, if it is `alone` in a query, oom."""
    if len(typed) > 2 and typed.endswith("s") and typed[:-1].isupper():
        word, typed = word._replace(spelling=word.spelling[:-1]), typed[:-1]
    likely = typed.isupper() or _VOWELS.isdisjoint(typed) or (alone and len(typed) < _SHORTEST_PART)
    return word if likely and typed.isalpha() and 2 <= len(typed) <= _LONGEST_ACRONYM else None


def spelled_out(word: Word, texts: Iterable[str]) -> dict[Variant, int]:
    """The runs of terms in these texts whose initials spell the word, and how often each occurs.

    If there are many, those that occur once are taken for chance.
    """
    # A hyphenated word is a term by itself, before its parts.
    pattern = f" (?:(?:{'|'.join(_INSIDE_NAMES)}|[a-z]+-[a-z-]+) )?".join(
        f"{re.escape(letter)}[a-z]+" for letter in word.spelling
    )
    found = re.findall(f" ({pattern})(?= )", " \n ".join(["", *texts, ""]))
    runs = Counter(filter(_may_be_name, found))
    if len(runs) > _MOST_RUNS:
        runs = Counter({run: count for run, count in runs.items() if count > 1})
    weight = 1.0 if len(word.spelling) > 2 else _COMPLETION
    # A run with words that the acronym skips is likelier to be chance.
    weights = {run: weight if run.count(" ") < len(word.spelling) else weight * _TYPO for run in runs}
    return {Variant(run, (word.term,), weights[run], by_initials=True): count for run, count in runs.items()}


def _may_be_name(run: str) -> bool:
    first, *inner, last = run.split()
    return first not in STOP and ("-" in run or (last not in STOP and STOP.isdisjoint(set(inner) - _INSIDE_NAMES)))


def word_of(term: str, typed: str, known: bool) -> Word:
    return Word(term, folded(typed), known)


def _with_other_ending(word: Word, other: str, foreign: bool) -> float:
    """Another inflection, a word that it begins, or one that begins it."""
    term, spelling, known = word
    # Stemming in every language is slow, so in what looks like English only words that end differently are tried.
    related = foreign or (not known and other.startswith(spelling[: min(len(other), len(spelling)) - 2]))
    if related and any(map(eq, _stems(spelling), _stems(other))):
        return _INFLECTION if foreign else _COMPLETION
    if other.startswith(spelling) or (len(term) > _SHORTEST_PART and other.startswith(term)):
        if known:
            return _LOOSE * (len(spelling) >= _SHORTEST_PART)
        return _COMPLETION if len(spelling) >= _SHORTEST_PART else _PART
    # A short form has a plural too: "certs".
    if not known and len(term) == _SHORTEST_PART and spelling == f"{term}s" and other.startswith(term):
        return _COMPLETION
    if spelling.startswith(other) and len(other) >= _SHORTEST_PART:
        # What is typed may go on past the stem: "authentic" for authentication, whose stem is "authent".
        return _LOOSE if known else _COMPLETION if len(other) > _SHORTEST_TYPO else _PART
    return 0.0


def _is_typo(word: Word, other: str) -> bool:
    """Whether adding, dropping or changing one letter, or swapping two, gives a word whose term is `other`."""
    if len(other) < _SHORTEST_TYPO - 1:
        return False
    for form in {word.spelling, word.term}:
        same = 1
        while form[same : same + 1] == other[same : same + 1] != "":
            same += 1
        rest, wanted = form[same:], other[same:]
        for mended in rest[1:], wanted[:1] + rest, wanted[:1] + rest[1:], rest[1::-1] + rest[2:]:
            # A stem's last letter may not be the word's: "library" gives "librari".
            if mended.startswith(wanted[:-1]) and other in (form[:same] + mended, terms_of(form[:same] + mended)):
                return True
    return False


def _as_abbreviation(spelling: str, other: str) -> float:
    """k8s for kubernetes, and pkg for package or the reverse."""
    if spelling[1].isdigit() and (numeronym := _NUMERONYM.fullmatch(spelling)):
        lengths = {len(other + ending) for ending in _ENDINGS if (other + ending).endswith(numeronym[3])}
        return _COMPLETION * (len(other) > _SHORTEST_TYPO and int(numeronym[2]) + 2 in lengths)
    short, long = (spelling, other) if len(spelling) < len(other) else (other, spelling)
    if len(short) < 3 or not short.isascii() or not _VOWELS.isdisjoint(short[1:]):
        return 0.0
    letters = iter(long)
    return _PART * all(letter in letters for letter in short)


@lru_cache(maxsize=4096)
def _stems(word: str) -> list[str]:
    """In each language that has a stemmer."""
    return [stemmer.stemWord(word) for stemmer in _stemmers()]


@cache
def _stemmers() -> list[Stemmer.Stemmer]:
    return [Stemmer.Stemmer(name, 0) for name in Stemmer.algorithms() if name not in ("english", "porter")]
