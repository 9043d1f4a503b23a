"""The memory model, through the service on SQLite."""

import asyncio
import json
import subprocess
from datetime import date
from functools import partial
from pathlib import Path
from unittest.mock import ANY

import pytest
from pydantic_core import to_json

from hanzo_recall.errors import InvalidInput, NotFound
from hanzo_recall.model import limits, times
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.history import revise
from hanzo_recall.writing.adding import Draft, add
from hanzo_recall.writing.editing import edit
from tests.harness import contents

DAY = 86_400


async def save(service, content, **options):
    return (await service.remember(content, **options))["id"]


def on_disk(home, text):
    # Read by another process: closing the file here would drop this process's locks on it.
    return subprocess.run(["grep", "-rqa", text, home / ".hanzo"], check=False).returncode == 0


async def test_every_field_comes_back(service):
    fields = {"scope": "team/a b", "tags": ["é", "x y"], "metadata": {"a": [1, {"b": None}]}, "thread": "t"}
    content = "  kept\0 verbatim\r\n "
    saved = await save(service, content, created_at="1969-03-05T02:30+01:00", expires_at=date(2999, 1, 1), **fields)
    assert await service.get(saved) == {
        "id": saved,
        "content": content,
        **fields,
        "kind": "note",
        "version": 1,
        "history": [],
        "changes": [{"action": "save", "at": ANY}],
        "links": [],
        "created_at": "1969-03-05T01:30:00+00:00",
        "expires_at": "2999-01-01T00:00:00+00:00",
    }


async def test_a_repeat_merges_and_anything_else_is_new(service):
    first = await save(service, "tea at four", tags=["a"], expires_at="2999-01-01")
    assert set(await asyncio.gather(*(save(service, "tea at four", tags=[tag]) for tag in "bc"))) == {first}
    memory = await service.get(first)
    assert (sorted(memory["tags"]), "expires_at" in memory) == (["a", "b", "c"], False)
    others = [{"scope": "other"}, {"thread": "t"}, {"created_at": "2020-01-01"}]
    ids = [await save(service, "tea at four", **options) for options in others]
    assert len({first, *ids}) == 4
    assert [await save(service, "tea at four", **options) for options in others] == ids


async def test_text_that_was_edited_or_forgotten_can_be_saved_again(service):
    first = await save(service, "tea")
    await service.update(first, content="coffee")
    assert await save(service, "coffee") == first
    second = await save(service, "tea")
    await service.forget([second])
    assert await save(service, "tea") not in (first, second)
    assert sorted(contents(await service.recall())) == ["coffee", "tea"]


async def test_scopes(service):
    for scope in "team-a", "team_a", "team_ab", "team/a", "team/a/b", "team%", "global", "session":
        await save(service, f"note in {scope}", scope=scope)

    async def seen(scope):
        return sorted(text.removeprefix("note in ") for text in contents(await service.recall("note", scope=scope)))

    assert await seen(None) == ["global", "session"]
    assert await seen("team_a") == ["team_a"]
    assert await seen(["team%", "team-a"]) == ["team%", "team-a"]
    assert await seen("team/*") == ["team/a", "team/a/b"]
    assert len(await seen("*")) == 8


def test_a_project_is_the_same_in_its_clones_and_worktrees(tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=tmp_path, check=True, capture_output=True)

    def homes(*folders):
        return {Caller.local(tmp_path / folder).home for folder in folders}

    git("init", "a")
    git("init", "elsewhere/a")
    git("-C", "a", "commit", "--allow-empty", "-m", "first")
    git("clone", "a", "b")
    git("-C", "a", "worktree", "add", "../c")
    [local] = homes("a", "a/deep/down", "b", "c")
    assert homes("work") == {"global"}
    assert homes("elsewhere/a") != {local}
    git("-C", "a", "remote", "add", "origin", "git@example.com:Orchard/app.git")
    git("-C", "elsewhere/a", "remote", "add", "origin", "https://user:secret@example.com/orchard/app")
    assert homes("a", "b", "c", "elsewhere/a") == {"project/example.com/orchard/app"}
    assert local in Caller.local(tmp_path / "a").reading(None)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"size": 9.0}, "b"),
        ({"size": "9"}, "d"),
        ({"size": {"gt": 5}}, "bc"),
        ({"size": {"$gte": 2, "<": 10}}, "ab"),
        ({"size": {"in": [2, 10]}}, "ac"),
        ({"size": {"ne": 2}}, "bcde"),
        ({"size": {"exists": False}}, "e"),
        ({"colours": "red"}, "e"),
        ({"colours": "red", "size": 2}, ""),
    ],
)
@pytest.mark.parametrize("query", [None, "box"])
async def test_conditions_on_metadata(service, query, where, expected):
    sizes = [{"size": size} for size in (2, 9, 10, "9")]
    for name, metadata in zip("abcde", [*sizes, {"colours": ["red", "blue"]}], strict=True):
        await save(service, f"box {name}", metadata=metadata)
    assert "".join(sorted(text[-1] for text in contents(await service.recall(query, where=where)))) == expected


@pytest.mark.parametrize("query", [None, "tea"])
async def test_filters_come_before_the_limit(service, query):
    await save(service, "coffee and a little tea", tags=["rare"], metadata={"n": 9}, created_at="2027-03-05T01:30Z")
    for n in range(450):
        await save(service, f"tea {n}", metadata={"n": 1}, created_at="2027-03-06")
    for options in {"tags": ["rare"]}, {"where": {"n": {"gt": 5}}}, {"since": "2027-03-05", "until": "2027-03-05"}:
        assert contents(await service.recall(query, limit=3, **options)) == ["coffee and a little tea"]


async def test_expiry_needs_no_sweep(service, clock):
    saved = await save(service, "the door code", expires_at=times.to_text(times.now() + 60 * times.SECOND))
    assert contents(await service.recall("door")) == ["the door code"]
    clock(61)
    assert contents(await service.recall("door")) == contents(await service.recall()) == []
    assert (await service.status())["memories"] == 0
    with pytest.raises(NotFound, match="expired"):
        await service.get(saved)
    await service.restore([saved])
    assert contents(await service.recall("door")) == ["the door code"]


async def test_history_and_the_past(service, clock):
    async def after_an_hour():
        clock(1800)
        moment = times.to_text(times.now())
        clock(1800)
        return moment

    start = await after_an_hour()
    first = await save(service, "the office opens at eight", tags=["old"])
    created_at = (await service.get(first))["created_at"]
    saved = await after_an_hour()
    changed = await service.update(first, content="the office opens at nine", tags=[])
    assert changed["created_at"] == created_at < changed["updated_at"]
    updated = await after_an_hour()
    second = await save(service, "the office is shut", supersedes=[first])
    for moment, expected in (start, []), (saved, ["opens at eight"]), (updated, ["opens at nine"]), (None, ["is shut"]):
        for query in "office", None:
            assert contents(await service.recall(query, as_of=moment)) == [f"the office {text}" for text in expected]
    assert contents(await service.recall("eight", as_of=saved, tags=["old"])) == ["the office opens at eight"]
    assert contents(await service.recall("nine", as_of=saved)) == contents(await service.recall("eight")) == []
    assert [each["content"] for each in (await service.get(second))["history"]] == ["the office opens at nine"]
    assert (await service.get(first))["superseded_by"] == second


async def test_links_show_from_both_ends_while_both_exist(service):
    bug, fix = await save(service, "a bug"), await save(service, "its fix")
    await service.update(fix, links=[{"id": bug, "type": "fixes"}])
    assert (await service.get(bug))["links"] == [{"id": fix, "type": "fixes", "direction": "in"}]
    await service.forget([bug])
    assert (await service.get(fix))["links"] == []
    assert "links" not in (await service.recall())["memories"][0]
    await service.restore([bug])
    assert (await service.get(fix))["links"] == [{"id": bug, "type": "fixes"}]
    await service.forget([bug], purge=True)
    [record] = await (await service.store()).read(ids=[fix])
    assert "links" not in json.loads(record.body)


async def test_forgetting_is_undone_for_thirty_days_and_then_erased(service, clock, home):
    saved = await save(service, "quillwort")
    assert [(await service.forget([saved]))["count"] for _ in range(2)] == [1, 0]
    assert contents(await service.recall(forgotten=True)) == ["quillwort"]
    clock(29 * DAY)
    assert (await service.restore([saved]))["count"] == 1
    await service.forget([saved])
    assert on_disk(home, "quillwort")
    clock(31 * DAY)
    with pytest.raises(NotFound):
        await service.restore([saved])
    assert not on_disk(home, "quillwort")


@pytest.mark.parametrize("others", [0, 450])
async def test_a_purge_leaves_no_trace(service, home, others):
    saved = await save(service, "quillwort " * 2000, tags=["sedgetag"], metadata={"k": "rushvalue"})
    for n in range(others):
        await save(service, f"note {n}")
    await service.update(saved, content="bogbean")
    assert on_disk(home, "quillwort")
    await service.forget([saved], purge=True)
    assert not any(on_disk(home, word) for word in ("quillwort", "bogbean", "sedgetag", "rushvalue"))
    assert (await service.status())["memories"] == others


async def test_a_clock_that_steps_back_loses_nothing_and_revives_nothing(service, clock):
    kept, gone = await save(service, "note kept"), await save(service, "note gone")
    await service.forget([gone])
    clock(-DAY)
    await save(service, "note later")
    await service.update(kept, content="note changed")
    assert sorted(contents(await service.recall("note"))) == ["note changed", "note later"]


async def test_clearing_takes_all_of_one_scope_and_no_other(service):
    for n in range(250):
        await save(service, f"red {n}", scope="red")
    await save(service, "blue", scope="blue")
    assert await service.clear("red") == {"count": 250}
    assert contents(await service.recall(scope="*")) == ["blue"]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("operation", "arguments", "words"),
    [
        ("remember", {"content": " \n"}, "content: is empty"),
        ("remember", {"content": "x" * (limits.CONTENT_CHARS + 1)}, "over 100,000 characters"),
        ("remember", {"content": "half a pair \ud83d"}, "Unicode"),
        ("remember", {"content": "x", "metadata": [1]}, "JSON object"),
        ("remember", {"content": "x", "metadata": {"a": float("nan")}}, "JSON values"),
        ("remember", {"content": "x", "metadata": {"a": "\ud83d"}}, "JSON values"),
        ("remember", {"content": "x", "metadata": {"a": Path()}}, "JSON values"),
        ("remember", {"content": "x", "metadata": nested(limits.METADATA_DEPTH + 1)}, "deeper"),
        ("remember", {"content": "x", "metadata": {"a": "x" * limits.METADATA_BYTES}}, "bytes"),
        ("remember", {"content": "x", "tags": [str(n) for n in range(limits.TAGS + 1)]}, "at most 100"),
        ("remember", {"content": "x", "created_at": "03/05/2027"}, "ISO 8601"),
        ("remember", {"content": "x", "created_at": "0001-01-01T00:00+05:00"}, "ISO 8601"),
        ("remember", {"content": "x", "scope": "*"}, "many scopes"),
        ("remember", {"content": "x", "supersedes": ["KNOWN", "nope"]}, "id nope"),
        ("recall", {"limit": 0}, "limit"),
        ("recall", {"query": "x" * (limits.QUERY_CHARS + 1)}, "query: is over"),
        ("recall", {"cursor": "nonsense"}, "cursor"),
        ("recall", {"where": {"size": {"near": 1}}}, "unsupported"),
        ("recall", {"since": "2027-02-01", "until": "2027-01-01"}, "Swap"),
        ("get", {"id": "nope"}, "id nope"),
        ("update", {"id": "KNOWN"}, "nothing to change"),
        ("update", {"id": "KNOWN", "content": "y", "links": ["nope"]}, "id nope"),
        ("forget", {"ids": ["KNOWN", "nope"]}, "id nope"),
        ("forget", {"ids": []}, "at least one"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_input_is_named_and_changes_nothing(service, operation, arguments, words):
    known = await save(service, "known")
    before = await (await service.store()).changes(None, 10)
    for name, value in arguments.items():
        if value == "KNOWN" or name in ("ids", "supersedes"):
            arguments = {**arguments, name: json.loads(json.dumps(value).replace("KNOWN", known))}
    with pytest.raises((InvalidInput, NotFound), match=words):
        await getattr(service, operation)(**arguments)
    assert await (await service.store()).changes(None, 10) == before


async def test_input_at_each_limit_is_taken(service):
    saved = await save(
        service,
        ("keyword " * limits.CONTENT_CHARS)[: limits.CONTENT_CHARS],
        scope="/" * limits.NAME_CHARS,
        tags=[str(n).ljust(limits.NAME_CHARS, "é") for n in range(limits.TAGS)],
        metadata=nested(limits.METADATA_DEPTH),
    )
    query = "".join(f"w{n} " for n in range(limits.QUERY_CHARS))[: limits.QUERY_CHARS - 8] + " keyword"
    found = await service.recall(query, also=[query] * limits.PHRASINGS, limit=limits.RESULTS, scope="*")
    assert [memory["id"] for memory in found["memories"]] == [saved]


async def test_a_blank_argument_is_not_given_unless_it_clears_a_field(service):
    blanks = dict.fromkeys(["scope", "tags", "metadata", "thread", "created_at", "expires_at"], "")
    other = await save(service, "plain", **blanks, supersedes=[""])
    assert (await service.get(other)).keys() == {
        *("id", "content", "scope", "created_at", "history", "links"),
        *("kind", "version", "changes"),
    }
    asked = ["query", "also", "limit", "scope", "tags", "where", "since", "until", "as_of", "cursor"]
    assert contents(await service.recall(**dict.fromkeys(asked, ""))) == ["plain"]
    saved = await save(service, "full", scope="a", tags=["t"], metadata={"k": 1}, thread="t", expires_at="2999-01-01")
    await service.update(saved, links=[other])
    cleared = await service.update(saved, **blanks, links="")
    assert cleared.keys().isdisjoint({"tags", "metadata", "thread", "expires_at"})
    assert (cleared["scope"], cleared["links"]) == ("a", [])
    for refused in service.clear(""), service.clear([""]), service.forget([""]), service.update(saved, content=""):
        with pytest.raises(InvalidInput):
            await refused


async def test_a_number_may_stand_for_a_name_or_a_query(service):
    saved = await service.get(await save(service, "port 8082", scope=7, tags=[2027], thread=12))
    assert (saved["scope"], saved["tags"], saved["thread"]) == ("7", ["2027"], "12")
    assert contents(await service.recall(8082, scope=7, tags=[2027])) == ["port 8082"]


async def test_rewrites_keep_the_file_in_proportion_to_the_data(service, home):
    store = await service.store()
    drafts = [Draft({"content": f"note {n} " + "of some length " * 10, "scope": "global"}) for n in range(1_000)]
    ids = [each.record.id for each in await add(store, drafts)]
    for turn in range(20):
        rewritten = await edit(store, ids, partial(rewrite, turn))
    await service.shutdown()
    assert len(rewritten[0]["events"]) == 21
    assert sum(file.stat().st_size for file in (home / ".hanzo").glob("memory.db*")) < 3 * len(to_json(rewritten))


def rewrite(turn, memory):
    return revise(memory, {"content": f"{memory['content'][:150]} in turn {turn}"})
