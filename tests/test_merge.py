"""The merge rule, on copies of one memory that were changed apart."""

import itertools
import json
import random
from functools import reduce

import pytest

from hanzo_recall.export_format import checked_export, line_of
from hanzo_recall.migrations import format1
from hanzo_recall.model import history, limits, times
from hanzo_recall.model.merge import conflicts, marker_for, merge, survivor

START = times.to_micros("2026-01-01T00:00:00+00:00")
SAVED = {"id": "m", "content": "first", "scope": "s", "created_at": times.to_text(START), "tags": ["a", "b"]}


def at(seconds):
    return times.to_text(START + seconds * times.SECOND)


def changed(rng, memory):
    # Few moments, so that clocks tie and run backwards.
    moment = at(rng.randrange(8))
    action, changes = rng.choice(
        [
            ("edit", {"content": f"text {rng.randrange(1000)}"}),
            ("edit", {"tags": rng.sample("abcd", rng.randrange(4))}),
            ("edit", {"metadata": {key: rng.choice([1, True, None, [1], {"a": 1}]) for key in rng.sample("xyz", 2)}}),
            ("edit", {"links": [{"id": each, "type": "related"} for each in rng.sample("pq", rng.randrange(3))]}),
            ("edit", {"pinned": rng.random() < 0.5, "scope": rng.choice("st")}),
            ("edit", {"thread": rng.choice(["", "t"]), "position": rng.randrange(3), "source": {"file": moment}}),
            ("forget", {"forgotten_at": moment}),
            ("supersede", {"superseded_at": moment, "superseded_by": rng.choice("pq")}),
            ("restore", dict.fromkeys(["forgotten_at", "superseded_at", "superseded_by"])),
        ]
    )
    revised = history.revise(memory, changes, action, rng.choice(["", "one", "two"]), at=moment, always=True)
    assert {name: revised.get(name) or None for name in changes.keys() - {"position"}} == {
        name: changes[name] or None for name in changes.keys() - {"position"}
    }
    return revised


def copies_of(rng, first):
    copies = [{**first, "saved_at": at(rng.randrange(1, 3))} if rng.random() < 0.3 else first for _ in range(3)]
    for _ in range(rng.randrange(25)):
        one, other = rng.sample(range(3), 2)
        copies[one] = merge(copies[one], copies[other]) if rng.random() < 0.2 else changed(rng, copies[one])
    return copies


@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize("seed", range(10))
def test_the_order_and_the_repetition_of_merges_never_matter(seed, key, monkeypatch):
    monkeypatch.setattr(limits, "KEYED_VERSIONS", 4)
    rng = random.Random(seed)
    for _ in range(15):
        copies = copies_of(rng, {**SAVED, "key": key} if key else SAVED)
        whole = reduce(merge, copies)
        for one, two, three in itertools.permutations(copies):
            assert merge(merge(one, two), three) == merge(one, merge(two, three)) == whole
            assert merge(whole, one) is whole
            assert merge(one, whole) == whole
            assert key or whole == one or history.version_of(whole) >= history.version_of(one)
        if not key:
            texts = {event["set"].get("content") for event in history.events_of(whole) if "set" in event}
            assert {copy["content"] for copy in copies} <= texts
        assert checked_export(json.loads(line_of(whole))) == whole


@pytest.mark.parametrize("seed", range(5))
def test_a_merge_that_changes_a_memory_raises_its_version(seed):
    rng = random.Random(seed)
    for _ in range(20):
        one, other, _ = copies_of(rng, SAVED)
        grew = len(history.events_of(merged := merge(one, other))) > len(history.events_of(one))
        assert (history.version_of(merged) > history.version_of(one)) == grew


def test_changes_to_different_fields_and_elements_all_stand():
    one = history.revise(SAVED, {"content": "second", "tags": ["b"], "metadata": {"x": 1}}, by="one", at=at(1))
    other = history.revise(SAVED, {"pinned": True, "tags": ["c", "a", "b"], "metadata": {"y": 2}}, by="two", at=at(2))
    merged = merge(one, other)
    assert (merged["content"], merged["author"], merged["pinned"]) == ("second", "one", True)
    assert (merged["tags"], merged["metadata"], conflicts(merged)) == (["c", "b"], {"x": 1, "y": 2}, [])


def test_an_edit_revives_nothing_and_a_later_save_reverts_nothing():
    forgotten = history.revise(SAVED, {"forgotten_at": at(1)}, "forget", at=at(1))
    edited = history.revise(SAVED, {"content": "second"}, at=at(2))
    merged = reduce(merge, [forgotten, edited, {**SAVED, "saved_at": at(3)}])
    assert (merged["content"], merged["forgotten_at"]) == ("second", at(1))


def test_of_two_texts_the_later_stands_and_the_other_is_a_conflict():
    twice = history.revise(history.revise(SAVED, {"content": "a"}, at=at(1)), {"content": "b"}, at=at(2))
    merged = merge(twice, history.revise(SAVED, {"content": "c"}, at=at(3)))
    assert (merged["content"], [event["set"]["content"] for event in conflicts(merged)]) == ("c", ["b"])


def test_an_edit_made_with_a_slow_clock_still_follows_what_it_saw():
    ahead = history.revise(SAVED, {"content": "ahead"}, at=at(1000))
    assert merge(ahead, history.revise(ahead, {"content": "behind"}, at=at(1)))["content"] == "behind"


def test_a_merge_is_never_refused_for_size():
    one, other = (history.revise(SAVED, {"tags": [f"{side}{n}" for n in range(limits.TAGS)]}) for side in "xy")
    assert len(checked_export(json.loads(line_of(merge(one, other))))["tags"]) == 2 * limits.TAGS


@pytest.mark.parametrize("reason", ["request", "overdue", "undo"])
def test_only_a_requested_purge_wins_over_an_edit_that_it_had_not_seen(reason):
    seen = history.revise(SAVED, {"pinned": True}, at=at(1))
    forgotten = history.revise(seen, {"forgotten_at": at(2)}, "forget", at=at(2))
    marker = marker_for(forgotten, {"reason": reason})
    assert "first" not in json.dumps(marker)
    assert [survivor(each, marker) for each in (SAVED, seen, forgotten)] == [None] * 3
    left = survivor(merge(forgotten, history.revise(seen, {"content": "second"}, at=at(3))), marker)
    assert left is None if reason == "request" else (left["content"], "forgotten_at" in left) == ("second", False)


@pytest.mark.parametrize("seed", range(5))
def test_any_format_1_memory_upgrades_to_the_same_fields_and_versions(seed):
    rng = random.Random(seed)
    for _ in range(40):
        memory = SAVED
        for step in range(rng.randrange(6)):
            fields = changed(rng, memory)
            changes = {name: fields.get(name) for name in ("content", "tags", "scope", "links", "pinned", "thread")}
            memory = history.revise(memory, changes, at=at(step + 1))
        old = {name: value for name, value in memory.items() if name != "events"}
        old |= {"history": versions} if (versions := history.earlier_versions(memory)) else {}
        for name in "forgotten_at", "superseded_at", "updated_at", "author":
            old |= (
                {name: at(rng.randrange(7, 9) if name == "updated_at" else rng.randrange(9))}
                if rng.random() < 0.4
                else {}
            )
        new = format1.upgrade(old)
        assert format1.upgrade(new) == new
        assert history.earlier_versions(new) == old.pop("history", [])
        assert {name: value for name, value in new.items() if name != "events"} == old
