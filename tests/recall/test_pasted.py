"""Errors, traces and logs as queries, and long texts as answers."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hanzo_recall.model import limits
from hanzo_recall.recall.query import parse

FIX = "'database is locked' in the tests means that two workers share one file. Give each its own folder."
MESSAGE = "OperationalError: database is locked"
# Each names what another note is about.
PLACES = ["scheduler", "renderer", "middleware", "serializer", "dispatcher", "pagination", "throttle", "resolver"]
TRACES = {
    "python": lambda places: (
        "".join(f'  File "/app/{p}.py", line 8, in {p}\n    {p}.run(error)\n' for p in places) + MESSAGE
    ),
    "node": lambda places: MESSAGE + "".join(f"\n    at {p}.handleError (/app/{p}.js:8:1)" for p in places),
    "java": lambda places: MESSAGE + "".join(f"\n\tat com.example.{p}.Main.run({p}.java:8)" for p in places),
    "go": lambda places: f"panic: {MESSAGE}" + "".join(f"\nmain.{p}(0x1)\n\t/app/{p}.go:8 +0x1d" for p in places),
    "rust": lambda places: (
        MESSAGE + "".join(f"\n  {n}: app::{p}::run\n      at ./src/{p}.rs:8:5" for n, p in enumerate(places))
    ),
    "log": lambda places: "\n".join(
        f"2024-03-05 10:00:{n % 60:02} " + (f"ERROR {MESSAGE}" if n == len(places) // 2 else f"INFO {p} took {n} ms")
        for n, p in enumerate(places)
    ),
}


@pytest.mark.parametrize("language", TRACES)
async def test_a_trace_of_any_length_finds_its_fix(either, language):
    await either.add(FIX, f"The app has a {', a '.join(PLACES[:4])}, each in its own file")
    await either.add(
        *(f"The {place} is documented in the wiki" for place in PLACES), created_at="2024-03-05T10:00:00+00:00"
    )
    await either.add(f"Reference: {' '.join(PLACES)} OperationalError database", kind="document")
    for repeats in 1, 300:
        trace = TRACES[language](PLACES * repeats)
        assert len(trace) <= limits.QUERY_CHARS
        top = (await either.service.recall(trace))["memories"][0]
        assert (top["content"], top.get("weak")) == (FIX, None)


@pytest.mark.parametrize("kind", ["note", "document", "conversation"])
async def test_a_long_text_is_found_by_the_one_sentence_that_answers(notes, kind):
    chatter = " ".join(f"word{n}" for n in range(300))
    answer = f"{chatter}. The webhook retry limit is five. {chatter}"
    scattered = f"webhook {chatter} retry {chatter} limit"
    await notes.add(answer, scattered, "The webhook is new", "There is a speed limit", kind=kind)
    assert (await notes.find("what is the limit on retries of a webhook?"))[0] == answer


@given(
    st.lists(st.sampled_from(["\n", " ", " " * 2_000, "error", "  at x", 'File "a", line 1', "12:00:00", "ab*", "图"]))
)
def test_any_text_is_a_query_whose_terms_all_have_weights(pieces):
    query = parse(["".join(pieces)], date(2024, 1, 1))
    assert all(0 < query.weights[term] <= 1 for term in query.phrasings[0])


async def test_a_fix_that_quotes_a_little_of_a_long_message_is_not_weak(notes):
    fix = "If the config loader dies with JSONDecodeError: Expecting property name, look for a trailing comma"
    await notes.add(fix, "The column is hidden on phones")
    trace = (
        'Traceback (most recent call last):\n  File "app.py", line 1, in <module>\n'
        "json.decoder.JSONDecodeError: Expecting property name enclosed in double quotes: line 1 column 8 (char 7)\n"
        "The worker exited abnormally, and its supervisor gave up restarting it after several attempts"
    )
    found = (await notes.service.recall(trace))["memories"]
    assert [(each["content"] == fix, "weak" in each) for each in found] == [(True, False), (False, True)]


async def test_a_long_text_is_no_weak_match_if_one_sentence_holds_the_whole_query(notes):
    filler = "The meeting covered hiring and the roadmap. " * 100
    answer = f"{filler}The backup key is kept in the blue safe. {filler}"
    await notes.add(answer, f"A backup ran. {filler}The key is lost. {filler}We kept going.")
    found = (await notes.service.recall("where is the backup key kept?"))["memories"]
    assert [("blue safe" in each["content"], "weak" in each) for each in found] == [(True, False), (False, True)]
