"""The current fact: `similar`, `later`, `supersedes`, and successors. The examples are model-labelled."""

import pytest

from hanzo_recall.errors import InvalidInput, NotFound
from hanzo_recall.mcp_server import replies
from hanzo_recall.model import times
from hanzo_recall.model.memory import BOTH_TRUE

OLD = "Invoices are rendered to PDF by wkhtmltopdf in the billing worker"
NEW = "wkhtmltopdf is abandoned, so the billing worker now calls WeasyPrint"
OTHERS = ["Lunch is at noon", "The cache holds sessions for a day", "Releases need two approvals"]


def days_ago(days):
    return times.to_text(times.now() - days * times.DAY)


async def save(notes, content, **options):
    return await notes.service.remember(content, **options)


async def results(notes, query, **options):
    return (await notes.service.recall(query, **options))["memories"]


def contents(memories):
    return [each["content"] for each in memories]


async def test_similar_lists_a_note_that_is_corrected_in_other_words(either):
    await either.add(OLD, *OTHERS)
    assert contents((await save(either, NEW))["similar"]) == [OLD]
    assert (await save(either, "The office plants need water on Fridays"))["similar"] == []


async def test_similar_leaves_out_later_notes_and_other_kinds(notes):
    await notes.add({"content": OLD + ".", "kind": "document"}, {"content": OLD + "!", "kind": "conversation"})
    await notes.add(NEW)
    assert (await save(notes, OLD, created_at=days_ago(9)))["similar"] == []
    assert (await save(notes, NEW + " too", kind="conversation"))["similar"] == []


async def test_a_stale_note_comes_with_its_correction_though_that_has_no_word_of_the_query(either):
    await either.add(OLD, *OTHERS, created_at=days_ago(9))
    [new] = await either.add(NEW)
    found = await results(either, "how are invoices rendered?")
    if found[0]["id"] != new:
        [later] = found[0]["later"]
        assert (found[0]["content"], later.keys(), later["id"]) == (OLD, {"id", "content", "created_at"}, new)


async def test_later_repeats_nothing_that_is_above_and_shows_nothing_outside_the_filter(notes):
    await notes.add({"content": OLD, "tags": ["pdf"]}, *OTHERS, created_at=days_ago(9))
    [new] = await notes.add(NEW)
    found = await results(notes, "WeasyPrint billing worker")
    assert contents(found) == [NEW, OLD]
    assert not any("later" in each for each in found)
    for only in {"tags": ["pdf"]}, {"as_of": days_ago(5)}, {"until": days_ago(5)}:
        assert [each.get("later") for each in await results(notes, "invoices rendered", **only)] == [None]
    await notes.service.forget([new])
    assert [each.get("later") for each in await results(notes, "invoices rendered")] == [None]


@pytest.mark.parametrize(
    ("older", "sibling", "query"),
    [
        ("The staging database listens on port 5433", "The production database listens on port 5432", "staging port?"),
        (
            "The owner of the billing service is the red team",
            "The owner of the search service is the blue team",
            "who owns billing",
        ),
        ("Ticket 4417 is about a slow login page", "Ticket 4418 is about a slow login page too", "what was 4417 about"),
    ],
)
async def test_a_newer_note_on_a_sibling_never_takes_first_place(either, older, sibling, query):
    await either.add(older, *OTHERS, created_at=days_ago(9))
    await either.add(sibling)
    assert (await either.find(query))[0] == older


async def test_a_clear_correction_ranks_first_though_it_has_fewer_of_the_words(either):
    await either.add("Nightly backups of the orders database are retained for 7 days", *OTHERS, created_at=days_ago(9))
    await either.add("Nightly backups of the orders database: 30 days")
    assert (await either.find("how long are orders backups retained?"))[0].endswith("30 days")
    assert (await either.find("how long were orders backups retained before?"))[0].endswith("7 days")


@pytest.mark.parametrize("again", ["repeat", "edit", "key"])
async def test_a_fact_that_is_stated_again_is_the_newest(either, clock, again):
    named = {"key": "port"} if again == "key" else {}
    first = await save(either, f"Staging runs on port {5433 if again == 'repeat' else 1}", **named)
    clock(60)
    await save(either, "Staging runs on port 6543")
    clock(60)
    if again == "edit":
        await either.service.update(first["id"], content="Staging runs on port 5433")
    else:
        assert contents((await save(either, "Staging runs on port 5433", **named))["similar"]) == [
            "Staging runs on port 6543"
        ]
    top, other = await results(either, "staging port")
    assert (top["content"], "later" in top, other["content"]) == (
        "Staging runs on port 5433",
        False,
        "Staging runs on port 6543",
    )


async def test_shared_tags_make_no_pair(notes):
    await notes.add("I adore pepperoni pizza", "My editor is Helix", tags=["profile", "profile/users", "people/ada"])
    assert (await save(notes, "The car is blue", tags=["profile", "profile/users", "people/ada"]))["similar"] == []
    assert [each.get("later") for each in await results(notes, "pizza")] == [None]


async def test_a_pair_that_was_judged_both_true_is_left_alone(notes):
    old, new = await notes.add("Nightly backups are retained for 7 days", "Nightly backups of it: 30 days")
    query = "how long are nightly backups retained?"
    assert (await results(notes, query))[0]["id"] == new
    await notes.service.update(new, links=[{"id": old, "type": BOTH_TRUE}])
    assert [(each["id"], each.get("later")) for each in await results(notes, query)] == [(old, None), (new, None)]


async def test_plain_repeats_do_not_grow_the_history(notes):
    for _ in range(3):
        saved = await save(notes, OLD)
    assert (await notes.service.get(saved["id"]))["version"] == 1


async def test_update_supersedes_from_when_the_newer_note_was_stated(notes):
    [old] = await notes.add(OLD, created_at=days_ago(9))
    [new] = await notes.add(NEW, created_at=days_ago(5))
    reply = await notes.service.update(new, supersedes=[old])
    assert (reply["superseded"], reply["version"]) == ([old], 1)
    assert await notes.find(None) == await notes.find(None, as_of=days_ago(3)) == [NEW]
    assert await notes.find(None, as_of=days_ago(7)) == [OLD]
    assert (await notes.service.update(new, supersedes=[old]))["superseded"] == []


async def test_update_refuses_a_supersession_that_makes_no_sense_and_changes_nothing(notes):
    old, new = await notes.add(OLD, NEW)
    with pytest.raises(InvalidInput, match="cannot replace itself"):
        await notes.service.update(new, supersedes=[new])
    with pytest.raises(NotFound):
        await notes.service.update(new, content="changed", supersedes=["missing"])
    await notes.service.update(new, supersedes=[old])
    with pytest.raises(InvalidInput, match="is superseded"):
        await notes.service.update(old, supersedes=[new])
    assert await notes.find(None) == [NEW]


async def test_a_successor_is_found_by_the_words_of_what_it_replaced_until_that_is_gone(notes):
    old = await save(notes, OLD)
    middle = await save(notes, NEW, supersedes=[old["id"]])
    await save(notes, "Typst does it now", supersedes=[middle["id"]])
    for query in "how are invoices rendered?", "invoces":
        [found] = await results(notes, query)
        assert (found["content"], contents(found["replaced"])) == ("Typst does it now", [OLD])
    await notes.service.forget([old["id"]], purge=True)
    assert await notes.find("invoices") == []
    await notes.service.forget([middle["id"]])
    assert await notes.find("WeasyPrint") == []


async def test_a_successor_is_found_by_the_meaning_of_what_it_replaced(notes_with_meaning):
    old = await save(notes_with_meaning, "Tom gets hives whenever he eats shrimp")
    await save(notes_with_meaning, "It was the detergent all along", supersedes=[old["id"]])
    assert await notes_with_meaning.find("seafood allergy") == ["It was the detergent all along"]


async def test_both_ends_of_a_supersession_must_pass_the_filter(notes):
    old = await save(notes, OLD, scope="one")
    new = await save(notes, "Typst does it now", scope="two", supersedes=[old["id"]])
    assert await notes.find("invoices", scope="one") == await notes.find("invoices", scope="two") == []
    assert await notes.find("invoices", scope="*") == ["Typst does it now"]
    await notes.service.forget([new["id"]])
    assert await notes.find("invoices", scope="*") == []


async def test_an_expired_note_is_no_match_and_lends_no_words(notes, clock):
    await notes.add({"content": "Which editor?", "expires_at": days_ago(-1)}, "Helix", thread="chat")
    assert len(await notes.find("editor")) == 2
    clock(2 * 86_400)
    assert await notes.find("editor") == []


async def test_only_a_question_about_the_past_finds_the_earlier_state(notes):
    old = await save(notes, OLD)
    new = await save(notes, NEW, supersedes=[old["id"]])
    for query in (
        "what did the billing worker use before?",
        "how were invoices rendered originally?",
        "what did we use before?",
    ):
        top = (await results(notes, query))[0]
        assert (top["content"], top["superseded_by"], contents(top["later"])) == (OLD, new["id"], [NEW])
    [top] = await results(notes, "what did we have before WeasyPrint?")
    assert contents(top["replaced"]) == [OLD]
    assert await notes.find("what must I check before invoices are rendered?") == [NEW]


async def test_related_memories_never_squeeze_out_the_text_of_a_result(notes):
    filler = " ".join(f"word{n}" for n in range(120))
    for n in range(12):
        old = await save(notes, f"Rule {n} on invoices {filler}")
        await save(notes, f"Rule {n} on invoices, revised {filler}", supersedes=[old["id"]])
    reply = await replies.recall(notes.service, query="invoices")
    assert len(replies.to_json(reply)) < 10_000
    assert all(len(each["content"]) > 200 and each["replaced"] for each in reply["memories"])
