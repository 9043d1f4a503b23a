"""The service's operations behind the page: counts, states, bulk changes, the timeline and the pulse."""

import random

import pytest

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import times
from hanzo_recall.recall import activity


async def save(service, content, **fields):
    return (await service.remember(content, **fields))["id"]


async def whole_timeline(service, limit):
    pages = [await service.activity(limit=limit)]
    while "cursor" in pages[-1]:
        pages.append(await service.activity(limit=limit, cursor=pages[-1]["cursor"]))
    return [event for page in pages for event in page["events"]]


@pytest.mark.parametrize("query", ["", "port"])
async def test_each_facet_is_counted_under_the_other_filters(service, query):
    await save(service, "port one", scope="a", tags=["x"], created_at="2024-03-01T07:59Z")
    await save(service, "port two", scope="a", tags=["y"], created_at="2024-03-01T08:00Z", kind="document")
    await save(service, "port three", scope="b", tags=["x"], created_at="2024-03-02T09:00Z")
    await save(service, "port four", scope="b", created_at="2024-03-02T09:00Z")
    edges = [f"2024-{day}T00:00-08:00" for day in ("02-29", "03-01", "03-02", "03-03")]
    counts = await service.facets(query, scope="a", tags=["x"], edges=edges)
    assert (counts["total"], counts["scopes"], counts["tags"]) == (1, {"a": 1, "b": 1}, {"x": 1, "y": 1})
    counts = await service.facets(query, kind="note", since=edges[2], edges=edges)
    assert (counts["total"], counts["kinds"], counts["periods"]) == (2, {"note": 2}, [1, 0, 2])
    assert (await service.facets("three"))["scopes"] == {"b": 1}


async def test_a_memory_is_found_and_read_in_each_state(service, clock):
    ids = {
        "expired": await save(service, "port expired", expires_at=times.to_text(times.now() + 60 * times.SECOND)),
        "superseded": await save(service, "port superseded"),
        "forgotten": await save(service, "port forgotten"),
    }
    ids["live"] = await save(service, "port live", supersedes=[ids["superseded"]], expires_at="2999-01-01")
    await service.forget([ids["forgotten"]])
    clock(120)
    for state, memory_id in ids.items():
        for query in "", "port":
            assert [each["id"] for each in (await service.search(query, state=state))["memories"]] == [memory_id]
            assert (await service.matching(query, state=state))["ids"] == [memory_id]
            assert (await service.facets(query, state=state))["total"] == 1
        read = await service.inspect(memory_id)
        assert (read["state"], read["content"]) == (state, f"port {state}")


@pytest.mark.parametrize("action", ["forget", "restore", "tag", "untag", "move"])
async def test_one_undo_takes_back_a_bulk_change_and_nothing_else(service, action):
    ids = [await save(service, f"turn {at}", scope="ab"[at % 2], thread="chat", tags=["old"]) for at in range(6)]
    await service.update(ids[0], tags=["new"], scope="c")
    await service.forget(ids[4:])

    async def snapshot():
        read = [await service.inspect(each) for each in ids]
        return [(each["state"], each["scope"], set(each.get("tags", ()))) for each in read]

    before = await snapshot()
    done = await service.edit_many([*ids, "gone"], action, tags=["old" if action == "untag" else "new"], to="c")
    assert done["skipped"] == 1
    assert done["count"] == sum(old != new for old, new in zip(before, await snapshot(), strict=True)) > 0
    assert (await service.undo(done["undo"]))["count"] == done["count"]
    assert await snapshot() == before
    assert (await service.undo(done["undo"]))["count"] == 0
    assert [each["content"] for each in (await service.thread(ids[1]))["memories"]] == ["turn 1", "turn 3"]


async def test_the_timeline_says_what_an_undo_did(service):
    old, new = await save(service, "port 1", tags=["bug-fix"]), await save(service, "port 2", tags=["bugfix"])

    async def latest():
        [event] = (await service.activity(limit=1))["events"]
        return event["id"], event["kind"], event.get("fields")

    await service.undo_tidy((await service.retag(["bug-fix"], "bugfix"))["run"])
    assert await latest() == (old, "edited", ["tags"])
    await service.undo_tidy((await service.settle("correction", [old, new], "newer"))["run"])
    assert await latest() == (old, "restored", None)
    for end, kind in (service.update(new, supersedes=[old]), "superseded"), (service.forget([old]), "forgotten"):
        await end
        await service.undo((await service.edit_many([old], "restore"))["undo"])
        assert await latest() == (old, kind, None)


async def test_an_undo_keeps_what_was_changed_since(service):
    one, two = await save(service, "one", scope="a"), await save(service, "two", scope="a")
    done = await service.edit_many([one, two], "move", to="b")
    await service.update(one, scope="c")
    await service.update(two, content="two, edited")
    await service.undo(done["undo"])
    assert [(each["scope"], each["content"]) for each in (await service.recall(scope="*"))["memories"]] == [
        ("a", "two, edited"),
        ("c", "one"),
    ]


async def test_a_bulk_change_past_a_limit_changes_none(service):
    ids = [await save(service, "few"), await save(service, "many", tags=list(map(str, range(100))))]
    with pytest.raises(InvalidInput, match="over 100 tags"):
        await service.edit_many(ids, "tag", tags=["one more"])
    assert "tags" not in await service.get(ids[0])


@pytest.mark.parametrize("seed", range(3))
async def test_paging_the_timeline_loses_and_repeats_nothing(service, monkeypatch, seed):
    rng, ids, now, happened = random.Random(seed), [], times.now(), 0
    for step in range(40):
        now += rng.choice([0, 0, 1, times.SECOND, 300 * times.SECOND, times.DAY // 3])
        monkeypatch.setattr(times, "now", lambda now=now: now)
        if step < 5 or rng.random() < 0.4:
            dates = [rng.choice([None, "2020-01-01", "2021-01-01"]) for _ in range(rng.choice([1, 9]))]
            batch = [{"content": f"note {step} {at}", "created_at": date} for at, date in enumerate(dates)]
            ids += [each["id"] for each in (await service.remember_many(batch))["saved"]]
            happened += len(batch)
        else:
            happened += (await service.edit_many(rng.sample(ids, 5), "tag", tags=[f"t{step}"]))["count"]
    events = await whole_timeline(service, 1_000)
    assert len(events) == happened
    assert [each["at"] for each in events] == sorted((each["at"] for each in events), reverse=True)
    for limit in 1, 2, 7:
        assert await whole_timeline(service, limit) == events


async def test_a_page_of_the_timeline_reads_few_of_a_large_import(service, monkeypatch):
    for part in range(2):
        await service.remember_many([{"content": f"m {part} {at}", "created_at": "2020-01-01"} for at in range(1_000)])
    read, unpack = [], activity.unpack
    monkeypatch.setattr(activity, "unpack", lambda record: read.append(record) or unpack(record))
    await service.activity(limit=20, cursor=(await service.activity(limit=20))["cursor"])
    await service.pulse()
    assert len(read) < 100


async def test_the_pulse_changes_with_each_change_and_only_then(service, clock):
    marks = []

    async def note():
        marks.append((await service.pulse())["mark"])
        assert (await service.pulse())["mark"] == marks[-1]

    old = await save(service, "old", created_at="2020-01-01")
    await note()
    await service.update(old, pinned=True)
    await note()
    await save(service, "brief", expires_at=times.to_text(times.now() + 60 * times.SECOND))
    await note()
    await service.forget([old], purge=True)
    await note()
    clock(120)
    await note()
    assert len(set(marks)) == len(marks)
