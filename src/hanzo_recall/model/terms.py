"""Text to search terms, the same for every backend and for queries.

Terms are stored, so a change here needs a new store format.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import filterfalse, pairwise

import Stemmer

PAST = "~"
"""Starts a term that only an earlier version of the memory had."""

_LONGEST = 64
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HANGUL = "\uac00-\ud7a3"
# Scripts with no spaces between words, or with endings glued on: also kana, Thai, Lao, Myanmar, Khmer.
_UNSPACED = f"{_HAN}{_HANGUL}\u3005\u3041-\u30fa\u30fc-\u30ff\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3"
# `\w` leaves out the vowel signs of Indic scripts.
_WORD = f"(?:[^\\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff"

_JOINED = r"{0}(?:[-./\\:@']{0})*(?:\+\+|#(?!\w))?"
_ASCII_WORD = re.compile(_JOINED.format(r"\w+"))
# These take milliseconds to compile, so that is left to the first text that needs them.
_TOKEN = f"([{_UNSPACED}]+)|({_JOINED.format(_WORD)})|([{_EMOJI}])"
_ALONE = f"[{_HAN}]|^[{_HANGUL}]"
_ACCENT = "[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u00ad\u200b-\u200d]"
_CLITIC = re.compile(r"'(?:s|m|d|re|ve|ll)$", re.IGNORECASE)
_JOINT = re.compile(r"[-./\\:@'_+#]+")
_HUMP = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})

# Past forms, plurals, short forms and spellings that no stemmer can undo, each after its base. Those with a
# second meaning (left, bit, rose), or whose base has one (Go, Make), are not here.
_IRREGULAR_FORMS = """
    become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
    child children, choose chose chosen, come came, draw drew drawn, drink drank, drive drove driven,
    eat ate eaten, fall fell fallen, feel felt, fight fought, find found, fly flew flown, forget forgot forgotten,
    freeze froze frozen, get got gotten, give gave given, grow grew grown, hang hung, hear heard,
    hide hid hidden, hold held, keep kept, know knew known, lose lost, mean meant, meet met, pay paid,
    rebuild rebuilt, rewrite rewrote rewritten, ride rode ridden, run ran, say said, see saw seen, sell sold,
    send sent, sing sang sung, sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen,
    swim swam, take took taken, teach taught, tell told, think thought, throw threw thrown, understand understood,
    wake woke, wear wore worn, win won, write wrote written, man men, woman women, foot feet, tooth teeth, mouse mice,
    index indices, favorite favourite favourites, color colour colours, behavior behaviour,
    neighbor neighbour neighbours, center centre, license licence, gray grey, database db dbs, repository repo repos,
    configuration config configs, environment env, production prod, postgresql postgres, directory dir,
    dependency deps
"""
_IRREGULAR = {form: base for base, *forms in map(str.split, _IRREGULAR_FORMS.split(",")) for form in forms}

# A script that mostly serves one language is stemmed as that language, and Latin script as English. Inflections in
# other languages are matched when searching: see `recall/variants.py`.
_SCRIPTS = (
    ("\u0370", "\u03ff", "greek"),
    ("\u0400", "\u04ff", "russian"),
    ("\u0530", "\u058f", "armenian"),
    ("\u0600", "\u06ff", "arabic"),
    ("\u0900", "\u097f", "hindi"),
    ("\u0b80", "\u0bff", "tamil"),
)
# Normalising a run of combining marks takes time that grows with the square of its length.
_NORMALIZED_AT_ONCE = 256


def terms_of(text: str) -> str:
    """The terms of a text, in order and with repeats, joined by spaces."""
    made = [_cached(chunk) if len(chunk) < 32 else _chunk_terms(chunk) for chunk in text.split()]
    return " ".join(filter(None, made))


def folded(word: str) -> str:
    """A word in lower case and without accents."""
    return word.lower() if word.isascii() else _without_accents(word).casefold().translate(_LETTERS)


def _chunk_terms(chunk: str) -> str:
    if not chunk.isascii():
        found = _any_script_terms(_without_accents(chunk.replace("’", "'")))
    elif (word := chunk.strip(".,;:!?")).isalpha() and (word.islower() or word.istitle()):
        # Most chunks are one plain word.
        return _stem(word)[:_LONGEST]
    else:
        found = (term for word in _ASCII_WORD.findall(chunk) for term in _word_terms(word))
    return " ".join(term[:_LONGEST] for term in found if term)


_cached = lru_cache(maxsize=20_000)(_chunk_terms)


def _any_script_terms(chunk: str) -> Iterator[str]:
    for run, word, emoji in re.findall(_TOKEN, chunk):
        if run:
            yield from re.findall(_ALONE, run)
            yield from map("".join, pairwise(run))
        else:
            yield from _word_terms(word) if word else emoji


def _without_accents(text: str) -> str:
    if len(text) > _NORMALIZED_AT_ONCE:
        starts = range(0, len(text), _NORMALIZED_AT_ONCE)
        return "".join(_without_accents(text[start : start + _NORMALIZED_AT_ONCE]) for start in starts)
    # Russian й is a letter of its own, which the stemmer needs.
    apart = unicodedata.normalize("NFKD", text).replace("и\u0306", "й").replace("И\u0306", "Й")
    return unicodedata.normalize("NFC", re.sub(_ACCENT, "", apart))


def _word_terms(word: str) -> Iterator[str]:
    """A word, or an identifier whole and by its parts."""
    word = _CLITIC.sub("", word)
    if word.lower().endswith("n't"):
        yield "not"
        return
    pieces = [piece for piece in _JOINT.split(word) if piece]
    parts = [part for piece in pieces for part in (_HUMP.findall(piece) if piece.isascii() else [piece])]
    # Without its underscores, get_user_by_id is the same name as getUserById.
    whole = word.replace("_", "").replace("\\", "/")
    yield _stem(whole)
    if parts != [whole]:
        if "/" in whole and "." in (name := whole.rpartition("/")[2]):
            yield _stem(name)
        if len(pieces) > 1:
            yield from map(_stem, filterfalse(set(parts).__contains__, pieces))
        yield from map(_stem, parts)


def _stem(word: str) -> str:
    word = word.casefold().translate(_LETTERS)
    language = "english"
    if not word.isascii():
        language = next((name for first, last, name in _SCRIPTS if first <= word[-1] <= last), language)
    # The vowel signs of Indic scripts are not letters to `isalpha`.
    if not word.isalpha() and language not in ("hindi", "tamil"):
        return word
    return str(_stemmer(language).stemWord(_IRREGULAR.get(word, word))) or word


@cache
def _stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language, 0)
