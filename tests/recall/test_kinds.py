"""What comes first among notes and other kinds of memory, and what is marked as weak."""

import pytest

NOTES = {
    "Run the tests with make check": "how do I run the tests?",
    "We pinned the parser at 2.1 because of a crash": "which parser version do we use?",
    "Fixtures live in support/": "where are the test fixtures?",
}
PASSAGES = [
    "How to run the tests",
    "Which parser version you use depends on the platform",
    "Test fixtures, and where they are found",
    "Plugins register hooks through entry points",
]


async def results(notes, query, **options):
    return (await notes.service.recall(query, **options))["memories"]


@pytest.mark.parametrize("kind", ["document", "conversation"])
async def test_other_kinds_change_neither_the_places_nor_the_scores_of_notes(either, kind):
    await either.add(*NOTES)
    before = [(await results(either, query))[0] for query in NOTES.values()]
    await either.add(*(f"{text} ({n})" for text in PASSAGES for n in range(40)), kind=kind, thread="manual")
    assert [(await results(either, query))[0] for query in NOTES.values()] == before
    assert [each["content"] for each in before] == list(NOTES)
    assert (await either.find("how do I run the tests?", kind=kind))[0].startswith("How to run")


async def test_a_document_comes_first_when_notes_match_only_by_chance(notes):
    await notes.add(*(f"Point {n} of the agenda is open" for n in range(80)), "The entry code is on the door")
    await notes.add(*PASSAGES, kind="document", thread="manual")
    query = "how do plugins register hooks through entry points?"
    assert (await notes.find(query))[0] == PASSAGES[3]
    everything = await results(notes, query, limit=200)
    assert [each["id"] for each in await results(notes, query, limit=7)] == [each["id"] for each in everything[:7]]
    assert [each["score"] for each in everything] == sorted((each["score"] for each in everything), reverse=True)


@pytest.mark.parametrize(
    ("right", "wrong", "query"),
    [
        (
            "The staging port is 5433",
            "I asked about the staging port but we never got an answer",
            "which port does staging use?",
        ),
        (
            "The limit is 40 requests",
            "We talked about the limit on requests, and I forget what my view was",
            "how many requests is the limit?",
        ),
        ("Go 1.22 is required", "We went to version control training", "Go version"),
        ("Node 20 is required", "We moved the node pool to version control", "Node version"),
        ("The staging port is 5433", "I asked about the staging port but we never got an answer", "the staging port?"),
        ("Make 4.3 is required", "We made a new version of the logo", "Make version"),
        ("Use Node 22.11", "Version control training is on the node team's list", "node version"),
    ],
)
async def test_a_note_that_answers_beats_one_that_only_chats_about_it(either, right, wrong, query):
    await either.add(right, wrong)
    assert (await either.find(query))[0] == right


@pytest.mark.parametrize(
    ("fact", "talk", "query"),
    [
        ("The staging port is 5433", "I asked about the staging port but we never got an answer", "staging port"),
        ("The billing owner is Priya", "I asked who the billing owner is but nobody replied", "billing owner"),
        ("The upload timeout is 30 seconds", "We talked about the upload timeout at lunch", "the upload timeout?"),
    ],
)
async def test_a_newer_note_that_only_raises_the_subject_is_no_correction(notes, fact, talk, query):
    await notes.add(fact)
    await notes.add(talk)
    assert await notes.find(query) == [fact, talk]


async def test_a_document_carries_a_later_note_only_if_that_is_likely_to_correct_it(notes):
    text = "The gssencmode option is refused. Give the host, its address, a user name and a database in the settings."
    await notes.add(text, kind="document")
    await notes.add("Invoices need a billing address")
    assert "later" not in (await notes.service.recall("gssencmode"))["memories"][0]
    await notes.add(fix := "The gssencmode option is no longer refused in the settings")
    [found] = (await notes.service.recall("host user name"))["memories"]
    assert [each["content"] for each in found["later"]] == [fix]


async def test_an_instruction_brings_the_rule_that_bears_on_it(notes):
    await notes.add("Never push without asking", "The push went through on Monday", "Lunch is at noon")
    assert (await notes.find("commit this and push"))[0] == "Never push without asking"
    assert (await notes.find("when was the push?"))[0].startswith("The push went")


async def test_a_paraphrase_beats_a_chance_word(notes_with_meaning):
    await notes_with_meaning.add("Tom gets hives whenever he eats shrimp", "The reaction to the new logo was good")
    assert (await notes_with_meaning.find("who has an allergic reaction to seafood?"))[0].startswith("Tom")


async def test_a_question_with_no_answer_gets_a_few_weak_results_and_a_cursor(either):
    await either.add(*(f"Sort order {n} is for queues" for n in range(20)))
    question = "what is the loyalty points earning rate for an order?"
    reply = await either.service.recall(question)
    assert [each["weak"] for each in reply["memories"]] == [True] * 3
    assert len(await results(either, question, cursor=reply["cursor"])) == 10
    assert [each.get("weak") for each in await results(either, "order queues")] == [None] * 10


async def test_a_tag_filter_ignores_case_and_separators_but_a_bulk_change_does_not(notes):
    spellings = ["bugfix", "BugFix", "bug-fix", "bug_fix", "Bug Fix"]
    await notes.add(*({"content": tag, "tags": [tag]} for tag in [*spellings, "bug", "c++", "c#", "1-12", "11-2"]))
    for tag in spellings:
        assert sorted(await notes.find(None, tags=[tag])) == sorted(spellings)
    for tag in "c++", "1-12":
        assert await notes.find(None, tags=[tag]) == [tag]
    assert set(spellings) < (await notes.service.overview())["tags"].keys()
    assert (await notes.service.clear("global", tags=["bugfix"]))["count"] == 1
