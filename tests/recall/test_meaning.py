import pytest

from hanzo_recall.recall.search import search
from hanzo_recall.recall.selection import select


@pytest.fixture
def notes(notes_with_meaning):
    return notes_with_meaning


async def signals(notes, query):
    found = await search(await notes.service.store(), notes.service.meaning, [query], select(None), 10)
    return {each.memory["content"]: each.signals for each in found}


async def test_neighbours_lend_their_meaning_only_within_a_thread(notes):
    await notes.add("We adopted a puppy", "The training goes well", thread="home")
    await notes.add("We hired an accountant", "The training goes fine", thread="work")
    await notes.add("We adopted a beagle", "The training goes nicely")
    found = await signals(notes, "dog training")
    home, work, alone = (found[f"The training goes {how}"]["passage"] for how in ("well", "fine", "nicely"))
    assert home > alone > work


async def test_a_frequent_name_is_embedded_once_and_not_when_it_is_the_whole_query(notes, monkeypatch):
    await notes.add(*(f"Marisol says hello number {n}" for n in range(70)))
    await notes.find("hello")
    embedded, of_queries = [], notes.service.meaning.of_queries
    monkeypatch.setattr("hanzo_recall.recall.semantic._word_vectors", {})
    monkeypatch.setattr(notes.service.meaning, "of_queries", lambda texts: embedded.extend(texts) or of_queries(texts))
    for query in "Who is Marisol?", "What is Marisol's job?", "Marisol allergy":
        await notes.find(query)
    assert embedded == ["Who is Marisol?", "What is Marisol's job?", "Marisol", "Marisol allergy"]


async def test_a_name_in_most_memories_counts_for_less_in_meaning(notes, monkeypatch):
    await notes.add(*(f"Melanie says hello number {n}" for n in range(70)))
    await notes.add("Melanie gets hives from shrimp", "Melanie, oh Melanie")

    async def lead():
        found = await search(await notes.service.store(), notes.service.meaning, ["Melanie allergy"], select(None), 80)
        meanings = {each.memory["content"]: each.signals.get("meaning", 0) for each in found}
        return meanings["Melanie gets hives from shrimp"] - meanings["Melanie, oh Melanie"]

    aimed = await lead()
    monkeypatch.setattr("hanzo_recall.recall.retrieval._FREQUENT_COUNT", 1_000)
    assert aimed > await lead() + 0.5


async def test_documents_that_are_closer_leave_room_for_a_note_and_are_all_found(notes):
    note = "Tom gets hives whenever he eats shrimp"
    document = "Many people are allergic to shellfish and fish, and cannot tolerate eating them. " * 35
    await notes.add(note, *(f"{n}. {document}" for n in range(33)))
    found = await notes.find("seafood intolerance", limit=100, whole=True)
    assert (found.index(note), len(found)) == (0, 34)
