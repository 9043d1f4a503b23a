import pytest

from hanzo_recall.mcp_server import replies
from hanzo_recall.model import times
from hanzo_recall.recall.search import search
from hanzo_recall.recall.selection import select

CHAT = [
    "Ann: Morning!",
    "Ann: Which editor do you like?",
    "Bo: Helix, by a mile.",
    "Ann: Nice.",
    "Bo: Lunch?",
    "Ann: Ok.",
]


def days_ago(days):
    return times.to_text(times.now() - days * times.DAY)


async def found(notes, *phrasings):
    return await search(await notes.service.store(), notes.service.meaning, phrasings, select(None), 10)


async def test_an_answer_is_found_by_the_words_of_its_question(notes):
    await notes.add(*CHAT, thread="chat")
    await notes.add("Bo: I like trains.", thread="other")
    assert (await notes.find("Which editor does Bo like?"))[0] == "Bo: Helix, by a mile."


async def test_memories_outside_a_thread_are_no_context(notes):
    await notes.add(*CHAT)
    assert await notes.find("editor") == ["Ann: Which editor do you like?"]


@pytest.mark.parametrize("only", [{"tags": ["asked"]}, {"where": {"n": {"gt": 1}}}, {"until": "2020-01-01"}])
async def test_context_brings_in_nothing_from_outside_the_filter(notes, only):
    question = {"content": CHAT[1], "tags": ["asked"], "metadata": {"n": 2}, "created_at": "2019-01-01T00:00:00+00:00"}
    await notes.add(question, {"content": CHAT[2], "metadata": {"n": 1}}, thread="chat")
    assert await notes.find("editor") == CHAT[1:3]
    assert await notes.find("editor", **only) == [CHAT[1]]


async def test_a_forgotten_memory_lends_no_words_to_its_neighbours(notes):
    ids = await notes.add(*CHAT, thread="chat")
    await notes.service.forget([ids[1]])
    assert await notes.find("editor") == []


async def test_a_date_lifts_and_never_filters(notes):
    may, june = "2023-05-10T12:00:00+00:00", "2023-06-20T12:00:00+00:00"
    await notes.add(
        {"content": "Deployed the api", "created_at": may}, {"content": "Deployed the web", "created_at": june}
    )
    assert await notes.find("deployed") == ["Deployed the web", "Deployed the api"]
    for when in "in May 2023", "on 10.05.2023":
        assert await notes.find(f"what was deployed {when}?") == ["Deployed the api", "Deployed the web"]
    assert len(await notes.find("what was deployed in May 1999?")) == 2


async def test_a_memory_that_speaks_of_a_date_is_found_by_it(notes):
    await notes.add(
        "Dentist on June 10th",
        "Barber on June 12",
        "Buy 10 eggs",
        "Favourite song: Yesterday",
        created_at=days_ago(900)[:4] + "-01-01T00:00:00+00:00",
    )
    assert await notes.find("what is on 10 June?") == ["Dentist on June 10th"]
    assert await notes.find("Yesterday") == ["Favourite song: Yesterday"]


async def test_last_week_is_counted_from_now_or_from_as_of(notes):
    await notes.add(*({"content": f"Deployed build{days}", "created_at": days_ago(days)} for days in (0, 7, 37, 67)))
    assert (await notes.find("deploys last week"))[0] == "Deployed build7"
    assert (await notes.find("deploys last week", as_of=days_ago(60)))[0] == "Deployed build67"


async def test_a_date_alone_finds_that_day(notes):
    await notes.add(
        {"content": "Fixed the login", "created_at": days_ago(1)}, {"content": "We did it", "created_at": days_ago(40)}
    )
    assert await notes.find("what did we do yesterday?") == ["Fixed the login"]


@pytest.mark.parametrize("other_pins", [0, 200])
async def test_a_pin_or_a_date_stands_out_among_thousands_of_equals(notes, other_pins):
    await notes.add({"content": "deploy note pin", "pinned": True})
    await notes.add({"content": "deploy note old", "created_at": "2021-05-10T12:00:00+00:00"})
    await notes.add(*(f"deploy note {n}" for n in range(2500)))
    await notes.add(*(f"house rule {n}" for n in range(other_pins)), pinned=True)
    first, *rest = await notes.find("deploy note")
    assert first == "deploy note pin"
    assert rest == [f"deploy note {n}" for n in range(2499, 2490, -1)]
    for when in "on 10 May 2021", "in May 2021", "in 2021":
        assert (await notes.find(f"deploy note {when}"))[0] == "deploy note old"


@pytest.mark.parametrize(
    ("older", "newer", "query"),
    [
        ("staging uses port 8081", "staging uses port 8082", "which port does staging use?"),
        ("The office opens at 8", "The office now opens at 9", "office opens"),
        ("My plan is Basic", "The plan is Pro", "plan"),
        ("Releases are cut on Monday by the bot", "On Tuesday the bot cuts releases", "releases cut"),
    ],
)
async def test_the_newer_of_near_twins_ranks_first(either, older, newer, query):
    await either.add({"content": newer, "created_at": days_ago(1)}, {"content": older, "created_at": days_ago(9)})
    assert await either.find(query) == [newer, older]
    assert (await either.find(older))[0] == older


async def test_a_newer_twin_does_not_pass_the_one_that_is_meant(notes_with_meaning):
    await notes_with_meaning.add("Tom likes coffee", "Tom likes chess")
    assert (await notes_with_meaning.find("Tom espresso"))[0] == "Tom likes coffee"


async def test_when_prefers_a_memory_that_tells_the_time(notes):
    await notes.add("Ann took up pottery last Friday", "Ann finds pottery calming and messy and fun")
    assert (await notes.find("When did Ann try pottery?"))[0] == "Ann took up pottery last Friday"
    assert (await notes.find("Why did Ann try pottery?"))[0] == "Ann finds pottery calming and messy and fun"


async def test_the_signals_add_up_to_the_score(either):
    await either.add(*CHAT, thread="chat")
    await either.add({"content": "Bo changed editor", "pinned": True})
    results = await found(either, "Which editor does Bo like today?")
    assert {"keywords", "context", "thread", "date", "pinned"} <= {name for each in results for name in each.signals}
    assert [sum(each.signals.values()) for each in results] == pytest.approx([each.score for each in results])


async def test_confidence_is_low_for_a_chance_word_or_a_neighbour(notes):
    await notes.add("The login test is flaky because of the clock", "Lunch is at noon", "Test the alarm", thread="day")
    sure = {each.memory["content"]: each.confidence >= 0.5 for each in await found(notes, "fix the flaky login test")}
    assert sure == {
        "The login test is flaky because of the clock": True,
        "Lunch is at noon": False,
        "Test the alarm": False,
    }


async def test_a_long_prompt_is_confident_of_the_note_on_its_topic(notes):
    await notes.add("The login test is flaky because of the clock", "Send the changelog to marketing on Fridays")
    prompt = (
        "Before the release, look into the flaky login test, then bump the version, update the changelog,"
        " regenerate the lock file, tidy the imports and open a pull request with a clear summary."
    )
    assert [each.confidence >= 0.5 for each in await found(notes, prompt)] == [True, False]


async def test_meaning_finds_what_shares_no_word_and_nothing_unrelated(notes_with_meaning):
    await notes_with_meaning.add("Tom gets hives whenever he eats shrimp", "The car needs new tyres")
    assert await notes_with_meaning.find("seafood allergy") == ["Tom gets hives whenever he eats shrimp"]
    for query in "quillwort", "kubernetes ingress", "xqzv":
        assert await notes_with_meaning.find(query) == []


async def test_meaning_shows_the_part_that_matched(notes_with_meaning):
    filler = "The committee reviewed the quarterly budget again. " * 300
    await notes_with_meaning.add(f"{filler}\n\n{'Tom gets hives whenever he eats shrimp. ' * 8}\n\n{filler}")
    [shown] = (await replies.recall(notes_with_meaning.service, query="seafood allergy"))["memories"]
    assert "eats shrimp" in shown["content"][:600]
