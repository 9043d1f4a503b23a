"""Choosing the variants of a query's words to search for, among those that the reader's memories hold."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter

from hanzo_recall.model.packing import BRIEF, words_of
from hanzo_recall.model.record import Filter, Hit
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.recall import variants
from hanzo_recall.recall.query import ParsedQuery
from hanzo_recall.recall.variants import Variant
from hanzo_recall.recall.words import STOP, is_foreign

_FOR_EACH_TERM, _MOST_COMPLETIONS = 4, 100
_SHORTEST_STEM = 5
_HITS_FOR_LANGUAGE = 4
_NOTES_FOR_ACRONYM = 500
_COUNTED_AT_ONCE = 400


async def expand(
    store: Store, where: Filter, query: ParsedQuery, counts: Mapping[str, int], hits: Sequence[Hit], *, few: bool
) -> dict[Variant, int]:
    """Variants, each with the number of memories that hold it.

    `counts` and `hits` are the outcome of searching for the query as it is, and `few` says that it found little.
    Words that no memory holds are always expanded. Others are if little was found, or the text is not in English.
    """
    completions = await _completions(store, where, *query.completing) if query.completing else {}
    newest = sorted(hits, key=attrgetter("created_at", "id"))[-_HITS_FOR_LANGUAGE:]
    samples = [*query.verbatim, *(hit.terms for hit in newest)]
    accented = not query.texts[0].isascii() and any(char.isalpha() for char in query.texts[0] if char > "\x7f")
    foreign = accented or any(map(is_foreign, samples))
    if not (few or foreign) and all(map(counts.get, query.weights)):
        return completions
    typed = variants.spellings_of(query.texts, query.terms)
    words = [variants.word_of(term, word, bool(counts.get(term))) for term, word in typed.items()]
    doubtful = [word for word in words if few or foreign or not word.known]
    guesses = list(variants.derived(words, few=few))
    if prefixes := variants.prefixes_for(doubtful, foreign=foreign):
        vocabulary = defaultdict(list)
        for term in await store.vocabulary(sorted(prefixes), where):
            vocabulary[term[0]].append(term)
        guesses += (each for word in doubtful for each in variants.in_vocabulary(word, vocabulary, foreign=foreign))
    held = await _counted(store, where, [each for each in guesses if each.text not in STOP and each.text not in counts])
    unknown = (variants.as_acronym(word, typed[word.term], alone=len(words) == 1) for word in words if not word.known)
    if acronyms := list(filter(None, unknown)):
        # No index finds a phrase by its initials. It is sought where the other words are, and in the newest notes.
        newest = (await store.match([BRIEF], where, _NOTES_FOR_ACRONYM)).hits
        texts = [words_of(hit.terms) for hit in {hit.id: hit for hit in (*hits, *newest)}.values()]
        held |= {each: count for word in acronyms for each, count in variants.spelled_out(word, texts).items()}
    taken = Counter[tuple[str, ...]]()
    chosen = {}
    for each in sorted(held, key=lambda each: (-each.weight, -held[each], each)):
        taken[each.stands_for] += 1
        if taken[each.stands_for] <= _FOR_EACH_TERM:
            chosen[each] = held[each]
    completed = {each.text for each in completions}
    return {each: count for each, count in chosen.items() if each.text not in completed} | completions


async def _completions(store: Store, where: Filter, term: str, start: str) -> dict[Variant, int]:
    vocabulary = await store.vocabulary([start[:_SHORTEST_STEM]], where)
    held = await _counted(store, where, list(variants.completions(term, start, vocabulary)))
    return {each: held[each] for each in sorted(held, key=lambda each: (-held[each], each))[:_MOST_COMPLETIONS]}


async def _counted(store: Store, where: Filter, guesses: list[Variant]) -> dict[Variant, int]:
    terms, counts = sorted({each.text for each in guesses if each.text and " " not in each.text}), dict[str, int]()
    for start in range(0, len(terms), _COUNTED_AT_ONCE):
        some = terms[start : start + _COUNTED_AT_ONCE]
        counts.update(zip(some, (await store.match(some, where, 0)).counts, strict=True))
    return {each: counts[each.text] for each in guesses if counts.get(each.text)}
