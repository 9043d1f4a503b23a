from datetime import date

import pytest

from hanzo_recall.recall.query import parse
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


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("What is Ann's job?", "What is job?"),
        ("where is ann/notes.txt", "where is ann/notes.txt"),
        ("Who is Ann?", "Who is Ann?"),
        ("", ""),
    ],
)
def test_a_query_loses_a_term_only_where_no_other_goes_with_it_and_one_is_left(text, rest):
    assert parse([text], date(2024, 1, 1)).without({"ann"}) == [rest]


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
