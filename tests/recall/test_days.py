"""Days are the user's own, and a question about one finds its notes."""

from datetime import date

import pytest

from hanzo_recall.model import times
from hanzo_recall.service.briefing import briefing

# POSIX rules need no zone files.
ZONES = {"PST8PDT,M3.2.0,M11.1.0": "18:30:00-08:00", "IST-5:30": "02:00:00+05:30", "UTC0": "23:59:59+00:00"}


def at(monkeypatch, moment):
    monkeypatch.setattr(times, "now", lambda: times.to_micros(moment))


@pytest.mark.parametrize(("name", "hour"), ZONES.items())
async def test_queries_filters_counts_and_the_briefing_use_the_local_day(notes, zone, monkeypatch, name, hour):
    zone(name)
    at(monkeypatch, f"2024-03-05T{hour}")
    for day in 3, 4, 5:
        await notes.service.remember(f"Deployed build{day}", created_at=f"2024-03-0{day}T{hour}")
    for query in "what did we deploy yesterday?", "March 4", "on Monday", "deploys on 2024-03-04":
        assert (await notes.find(query))[0] == "Deployed build4"
    assert await notes.find(None, since="2024-03-04", until=date(2024, 3, 4)) == ["Deployed build4"]
    assert await notes.find(None, as_of="2024-03-03") == ["Deployed build3"]
    assert (await notes.service.overview())["days"] == {f"2024-03-0{day}": 1 for day in (3, 4, 5)}
    briefed = await briefing(notes.service)
    assert all(f"2024-03-0{day}" in briefed for day in (3, 4, 5))
    assert len(await notes.find(None, since="0001-01-01", until="9999-12-31")) == 3
    await notes.service.remember("Dated by day", created_at="2024-02-01")
    assert await notes.find(None, since="2024-02-01", until="2024-02-01") == ["Dated by day"]


@pytest.mark.parametrize("name", [*ZONES, "CLT4CLST,M9.1.6/24,M4.1.6/24"])
def test_each_day_of_a_year_starts_where_the_one_before_ends(zone, name):
    zone(name)
    for day in range(date(2024, 1, 1).toordinal(), date(2025, 1, 1).toordinal()):
        assert (times.local_day(times.day_start(day) - 1), times.local_day(times.day_start(day))) == (day - 1, day)


@pytest.mark.parametrize(
    "query",
    [
        "on Wednesday",
        "Wednesday",
        "what did we fix on 12/27",
        "what did we do last time?",
        "what did we fix on Dec 27",
        "what happened last Wednesday?",
        "which bugs were fixed 3 days ago?",
        "where did we leave off",
        "Where were we?",
        "what was I working on?",
    ],
)
async def test_the_only_note_of_a_day_comes_first(either, monkeypatch, query):
    at(monkeypatch, "2023-12-30T12:00:00+00:00")
    older = [f"Fixed bug {n}: we left the work queue off" for n in range(1, 20)]
    await either.add(
        *({"content": text, "created_at": f"2023-12-{n:02}T12:00:00+00:00"} for n, text in enumerate(older, 1))
    )
    await either.add("The export now escapes quotes", created_at="2023-12-27T12:00:00+00:00")
    top = (await either.service.recall(query))["memories"][0]
    assert (top["content"], top.get("weak")) == ("The export now escapes quotes", None)


async def test_today_does_not_bury_the_fact_that_is_asked_for(notes):
    await notes.add(
        {"content": "Staging listens on port 5433", "created_at": "2020-01-01T00:00:00+00:00"}, "Lunch was good"
    )
    assert (await notes.find("which port does staging listen on today?"))[0] == "Staging listens on port 5433"
