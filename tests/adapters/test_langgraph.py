"""RecallStore beside LangGraph's own InMemoryStore, in a real graph, and as ordinary memories."""

import asyncio
import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict

import pytest

pytest.importorskip("langgraph.graph", reason="install the langgraph extra")

from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

from hanzo_recall import PluginConfig, SyncMemoryService
from hanzo_recall.adapters import langgraph_values
from hanzo_recall.adapters.langgraph import RecallStore
from hanzo_recall.errors import InvalidInput, Unavailable
from hanzo_recall.model.caller import Caller

TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xYz1A2"
LABELS = ["a", "a/b", "b", "a%2Fb", "a ", " ", "A", "*", "team_a", "team-a", "x,y", "日本", "%", "a\n"]
KEYS = ["k", "", " ", "k ", "b/k", "b", "..", "*", "\0", "é", "e\u0301"]
ITEMS = ["red", "Red", "", "1", 1, 1.0, 0, True, False, None, ["red"], [], {"x": 1}, {"x": 1, "y": [2]}, "long " * 60]
NS = ("users", "ann")


@pytest.fixture
def store():
    store = RecallStore()
    yield store
    store.memory.shutdown()


def exact(value):
    return json.dumps(value, sort_keys=True)


def listed(items):
    return sorted((item.namespace, item.key, exact(item.value)) for item in items)


def keys(items):
    return [item.key for item in items]


@pytest.mark.parametrize("seed", range(3))
def test_random_operations_match_the_reference(store, seed):
    rng, reference = random.Random(seed), InMemoryStore()
    labels, names = ["a", "b", *rng.sample(LABELS, 3)], rng.sample(KEYS, 4)

    def namespace(least=1):
        return tuple(rng.choices(labels, k=rng.randint(least, least + 1 + (rng.random() < 0.2))))

    def value():
        return {"n": rng.choice([-1, 0, 2, 2.5, 7])} | {name: rng.choice(ITEMS) for name in rng.sample("uvw", 2)}

    def condition():
        ordering = {rng.choice(["$gt", "$gte", "$lt", "$lte", "$ne", "$eq"]): rng.choice([0, 2, 2.5]) for _ in "ab"}
        item = rng.choice(ITEMS)
        return rng.choice(
            [None, {"n": ordering}, {"u": item}, {"v": {"$ne": item}}, {"w": {"$eq": item}, "n": ordering}]
        )

    hits = 0
    for _ in range(250):
        step = rng.random()
        if step < 0.45:
            index = rng.choice([None, None, False, ["u"]])
            ops = [PutOp(namespace(), rng.choice(names), value() if rng.random() < 0.7 else None, index) for _ in "ab"]
            ops.append(GetOp(ops[0].namespace, ops[0].key))
            ours, theirs = store.batch(ops), reference.batch(ops)
            assert [item and listed([item]) for item in ours] == [item and listed([item]) for item in theirs]
        elif step < 0.85:
            prefix, asked = namespace(0), {"filter": condition(), "query": rng.choice([None, "red"])}
            everything = store.search(prefix, limit=1_000, **asked)
            assert listed(everything) == listed(reference.search(prefix, limit=1_000, **asked))
            offset, limit = rng.randint(0, 3), rng.randint(0, 3)
            assert store.search(prefix, offset=offset, limit=limit, **asked) == everything[offset : offset + limit]
            hits += bool(everything)
        else:
            # The reference goes on listing a namespace that has no items left; LangGraph's other stores do not.
            live = InMemoryStore()
            live.batch([PutOp(item.namespace, item.key, {}) for item in reference.search((), limit=1_000)])
            asked = {
                "prefix": rng.choice([None, namespace(0), ("*", "b")]),
                "suffix": rng.choice([None, None, namespace(), ("*",)]),
                "max_depth": rng.choice([None, 1, 2]),
                "offset": rng.randint(0, 1),
                "limit": rng.choice([2, 100]),
            }
            assert store.list_namespaces(**asked) == live.list_namespaces(**asked)
    assert hits > 20


TEXT = st.text() | st.lists(st.sampled_from([*'\n\r\t \\":n1{}[]', "true", "a: ", "  ", "null"])).map("".join)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=300)
@given(st.dictionaries(TEXT | st.just("_langgraph"), JSON, max_size=4))
def test_the_content_alone_holds_any_value(value):
    content = langgraph_values.encode(value, value, None)["content"]
    assert json.dumps(langgraph_values.decode(content, {})) == json.dumps(value)


@pytest.mark.parametrize("index", [None, False, ["text"]])
def test_values_come_back_exactly(store, index):
    deep = {}
    for _ in range(31):
        deep = {"d": deep}
    odd = {"text": " a\r\n  b: c\n\0", "": -0.0, "a: b": 2**80, "_langgraph": {"ttl": 1}, "n": None, "e": "", "s": "12"}
    for at, value in enumerate([{}, deep, odd, {"text": "x" * 60_000}, {"list": [{"a": "one\ntwo"}, [], 1e-320]}]):
        store.put(NS, str(at), value, index=index)
        store.put(NS, "reused", value, index=index)
        assert exact(store.get(NS, str(at)).value) == exact(store.get(NS, "reused").value) == exact(value)


def test_the_largest_value(store):
    store.put(NS, "k", value := {"t": "é" * (100_000 - len("t: "))})
    assert store.get(NS, "k").value == value
    with pytest.raises(InvalidInput, match="over 100,000 characters"):
        store.put(NS, "k", {"t": value["t"] + "é"})


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (PutOp(NS, "k", {"at": datetime.now(UTC)}), "a datetime"),
        (PutOp(NS, "k", {"n": float("nan")}), "nan"),
        (PutOp(NS, "k", {"by_id": {1: "a"}}), "not all strings"),
        (PutOp(NS, "k", {"t": "\ud800"}), "Unicode"),
        (PutOp(NS, "k", {"t": "x" * 70_000}, index=False), "65,536 bytes"),
        (PutOp(NS, "k", {"d": json.loads("[" * 40 + "]" * 40)}), "deeper than 32"),
        (PutOp(NS, "k" * 500, {}), "500 characters"),
        (PutOp(NS, "k", {}, ttl=float("inf")), "ttl"),
        (PutOp(NS, "k", {"deep": [{"t": f"use\n{TOKEN}"}]}), "credential"),
        (PutOp(NS, "k", {"t": TOKEN}, index=False), "credential"),
        (PutOp(NS, "postgres://app:made-up-7@db.example.com/app", {}), "credential"),
        (PutOp((TOKEN,), "k", {}), "credential"),
        (SearchOp(NS, {"n": {"$in": [1]}}), r"operator: \$in"),
        (SearchOp(NS, offset=-1), "negative"),
    ],
)
def test_a_refused_batch_changes_nothing(store, op, message):
    store.put(NS, "old", {"n": 1})
    with pytest.raises(InvalidInput, match=message) as refusal:
        store.batch([PutOp(NS, "new", {}), PutOp(NS, "old", None), op])
    assert TOKEN not in str(refusal.value)
    assert keys(store.search(())) == ["old"]


def test_what_cannot_be_stored_is_not_found(store):
    assert store.get(NS, "k" * 600) is None
    assert store.search(("n" * 600,)) == []
    with pytest.raises(InvalidNamespaceError):
        store.batch([PutOp(("a.b",), "k", {})])


def test_a_user_who_turned_redaction_off_can_store_a_credential():
    with SyncMemoryService(PluginConfig(redact=False, embedding={"enabled": False})) as memory:
        RecallStore(memory).put(NS, "k", {"t": TOKEN})
        assert RecallStore(memory).get(NS, "k").value == {"t": TOKEN}


def test_a_query_ranks_indexed_fields_and_the_rest_follow(store):
    store.put(NS, "match", {"notes": [{"text": "Likes\npizza"}], "n": 1}, index=["notes[*].text"])
    store.put(NS, "unindexed", {"text": "pizza"}, index=False)
    store.put(NS, "other field", {"text": "Owns a bike", "food": "pizza"}, index=["{text,title}"])
    store.put(("users", "bo"), "elsewhere", {"text": "pizza"})
    found = store.search(NS, query="pizza")
    assert [(item.key, item.score is not None) for item in found] == [
        ("match", True),
        ("other field", False),
        ("unindexed", False),
    ]
    assert store.search(NS, query="bike")[0].score


def test_offsets_go_past_a_page_of_recall(store):
    store.batch([PutOp(NS, str(n), {"n": n, "at": f"2027-{n:04}"}) for n in range(1_100)])
    assert len({*keys(store.search(NS, limit=1_050)), *keys(store.search(NS, offset=1_050, limit=100))}) == 1_100
    assert sorted(keys(store.search(NS, filter={"at": {"$lt": "2027-0002"}}))) == ["0", "1"]


def test_plain_recall_finds_an_item_and_edits_show_in_the_store(store):
    store.put(NS, "food", {"text": "Likes pizza", "topic": "food", "rank": 1}, index=["text", "topic"])
    with SyncMemoryService() as user:
        [found] = user.recall("pizza")["memories"]
        assert found["content"] == "text: Likes pizza\ntopic: food"
        user.update(found["id"], metadata=found["metadata"] | {"topic": "meals"})
        assert store.get(NS, "food").value == {"text": "Likes pizza", "topic": "meals", "rank": 1}
        user.update(found["id"], content="text: Likes tea\ntopic: drinks\n")
        assert store.get(NS, "food").value == {"text": "Likes tea", "topic": "drinks", "rank": 1}
        assert keys(store.search(NS, filter={"topic": "drinks"})) == ["food"]
        assert store.search(NS, filter={"topic": "meals"}) == []
        user.update(found["id"], content="text: Likes tea\n\nAnd cake\nspicy: true")
        assert store.get(NS, "food").value == {"text": "Likes tea\n\nAnd cake", "spicy": True, "rank": 1}
        for prose in "Prefers sushi now", "Update: prefers sushi":
            user.update(found["id"], content=prose)
            assert store.get(NS, "food").value == {"text": prose, "topic": "meals", "rank": 1}
        user.forget([found["id"]])
        assert store.get(NS, "food") is None


def test_a_tag_does_not_put_a_memory_in_another_namespace(store):
    store.put(NS, "k", {"n": 1})
    store.memory.remember("A plain note", tags=["langgraph"])
    store.memory.remember("Another", tags=["langgraph/other"])
    assert (keys(store.search(())), store.list_namespaces()) == (["k"], [NS])
    store.memory.update(store.memory.recall(key="langgraph/users/ann/k")["memories"][0]["id"], tags=["langgraph/other"])
    assert store.search(("other",)) == []


def test_a_delete_is_a_forget_and_putting_again_works(store, clock):
    store.put(NS, "k", {"n": 1})
    first = store.get(NS, "k")
    store.delete(NS, "k")
    store.delete(NS, "k")
    assert (store.get(NS, "k"), store.search(NS), store.list_namespaces()) == (None, [], [])
    [gone] = store.memory.recall(forgotten=True)["memories"]
    store.memory.restore([gone["id"]])
    assert store.get(NS, "k").value == {"n": 1}
    store.delete(NS, "k")
    clock(3_600)
    store.put(NS, "k", {"n": 2})
    again = store.get(NS, "k")
    assert (again.value, again.created_at) == ({"n": 2}, first.created_at)
    assert (again.updated_at - first.updated_at).total_seconds() >= 3_600
    store.memory.forget([gone["id"]], purge=True)
    store.put(NS, "k", {"n": 3})
    assert store.get(NS, "k").value == {"n": 3}


def test_ttl_is_in_minutes_and_reads_refresh_it(store, clock):
    store = RecallStore(store.memory, ttl={"default_ttl": 10})
    for key in "got", "searched", "peeked", "kept":
        store.put((key,), "k", {"n": 1})
    store.put(("kept",), "k", {"n": 1}, ttl=None)
    clock(400)
    assert all(store.get(("got",), "k") for _ in range(5))
    assert store.search(("searched",))
    assert store.get(("peeked",), "k", refresh_ttl=False)
    assert store.memory.get(store.memory.recall(key="langgraph/got/k")["memories"][0]["id"])["version"] == 2
    clock(400)
    assert store.list_namespaces() == [("got",), ("kept",), ("searched",)]
    assert store.get(("peeked",), "k") is None
    clock(400)
    assert [item.namespace for item in store.search(())] == [("kept",)]


def test_scopes_are_separate_and_a_project_keeps_its_items_when_its_origin_changes(store):
    store.put(NS, "k", {"in": "global"})
    assert RecallStore(store.memory, scope="team/a").search(()) == []
    with pytest.raises(InvalidInput, match="not one scope"):
        RecallStore(store.memory, scope="team/*")
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "remote", "add", "origin", "https://example.com/a/old.git"], check=True)
    with SyncMemoryService() as memory:
        assert RecallStore(memory).get(NS, "k") is None
        RecallStore(memory).put(NS, "k", {"in": "old"})
    subprocess.run(["git", "remote", "set-url", "origin", "https://example.com/a/new.git"], check=True)
    with SyncMemoryService() as memory:
        renamed = RecallStore(memory)
        assert renamed.get(NS, "k").value == {"in": "old"}
        renamed.put(NS, "k", {"in": "new"})
        assert [item.value for item in renamed.search(())] == [{"in": "new"}]
        renamed.delete(NS, "k")
        assert renamed.get(NS, "k") is None


def test_an_open_store_follows_a_change_of_origin():
    subprocess.run(["git", "init", "-q"], check=True)
    with SyncMemoryService() as memory:
        store = RecallStore(memory)
        store.put(NS, "k", {"in": "old"})
        subprocess.run(["git", "remote", "add", "origin", "https://example.com/a/new.git"], check=True)
        assert store.get(NS, "k").value == {"in": "old"}
        store.put(NS, "k", {"in": "new"})
        assert [item.value for item in store.search(())] == [{"in": "new"}]
        assert store.get(NS, "k").value == {"in": "new"}
        assert memory.caller.home == "project/example.com/a/new"


def test_an_outage_is_not_a_missing_item():
    Path("not-a-folder").write_text("")
    config = PluginConfig(
        enabled_backends=["sqlite", "team"],
        backend_configs={"team": {"plugin": "sqlite", "path": "not-a-folder/team.db", "scopes": ["team/*"]}},
        embedding={"enabled": False},
    )
    store = RecallStore(SyncMemoryService(config), scope="team/a")
    for read in lambda: store.get(NS, "k"), lambda: store.search(NS), store.list_namespaces:
        with pytest.raises(Unavailable, match="team"):
            read()
    store.memory.shutdown()


def test_an_outage_is_raised_for_a_caller_who_may_not_see_its_cause():
    Path("not-a-folder").write_text("")
    config = PluginConfig(
        enabled_backends=["sqlite", "team"],
        backend_configs={"team": {"plugin": "sqlite", "path": "not-a-folder/team.db", "scopes": ["team/old"]}},
        embedding={"enabled": False},
    )
    caller = Caller("global", ("global",), {"ours": ["global", "team/old"]}, admin=False)
    store = RecallStore(SyncMemoryService(config, caller=caller), scope="ours")
    with pytest.raises(Unavailable, match="Ask whoever runs it"):
        store.get(NS, "k")
    store.memory.shutdown()


def test_tidy_leaves_the_tags_of_namespaces_alone(store):
    for user in "Ann", "ann":
        store.put(("users", user), "k", {"user": user})
    for tag in "LangGraph", "LangGraph", "langgraph":
        store.memory.remember(f"Note {len(store.memory.recall()['memories'])}", tags=[tag])
    [finding] = [each for each in store.memory.tidy()["findings"] if each["kind"] == "tags"]
    assert finding["subjects"] == ["LangGraph", "langgraph"]
    store.memory.settle("tags", finding["subjects"], "merge")
    assert sorted(item.value["user"] for item in store.search(())) == ["Ann", "ann"]


def test_an_item_is_not_taken_for_the_correction_of_another(store):
    for user, text in ("ann", "Prefers dark mode in the editor"), ("bob", "Prefers light mode in the editor"):
        store.put(("users", user, "memories"), "k", {"text": text, "topic": "profile"})
    assert not any("later" in found for found in store.memory.recall("dark mode")["memories"])
    note = store.memory.remember("Prefers dark mode in the editor no longer")
    assert "langgraph/users/ann/memories/k" in [store.memory.get(each["id"]).get("key") for each in note["similar"]]


def test_threads_share_a_store(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store.put(NS, str(n % 10), {"n": n % 10}), range(40)))
    assert sorted(item.value["n"] for item in store.search(NS, limit=100)) == list(range(10))


class State(TypedDict):
    said: str
    known: list[str]


def note(state: State, runtime: Runtime):
    known = runtime.store.search(NS, query=state["said"], limit=1)
    runtime.store.put(NS, state["said"], {"text": state["said"]})
    return {"known": [item.value["text"] for item in known]}


async def note_async(state: State, runtime: Runtime):
    known = await runtime.store.asearch(NS, query=state["said"], limit=1)
    await runtime.store.aput(NS, state["said"], {"text": state["said"]})
    return {"known": [item.value["text"] for item in known]}


@pytest.mark.parametrize("node", [note, note_async])
def test_a_real_graph_remembers_between_runs(store, node):
    graph = StateGraph(State).add_node("note", node).add_edge(START, "note").compile(store=store)
    run = graph.invoke if node is note else lambda state: asyncio.run(graph.ainvoke(state))
    assert run({"said": "I deploy on Fridays"})["known"] == []
    run({"said": "My editor is Helix"})
    assert run({"said": "When do I deploy?"})["known"] == ["I deploy on Fridays"]


def test_recall_lists_what_was_edited_since_its_last_save(store):
    for key in "text", "metadata", "pinned", "put again", "untouched":
        store.put(NS, key, {"n": 1})
    ids = {each["key"].rpartition("/")[2]: each["id"] for each in store.memory.recall()["memories"]}
    store.memory.update(ids["text"], content="n: 2")
    store.memory.update(ids["metadata"], metadata={})
    store.memory.update(ids["pinned"], pinned=True)
    store.memory.update(ids["put again"], content="n: 2")
    store.put(NS, "put again", {"n": 3})
    assert {each["id"] for each in store.memory.recall(edited=True)["memories"]} == {ids["text"], ids["metadata"]}
    assert sorted(keys(store.search(NS, filter={"n": 1}))) == ["metadata", "pinned", "untouched"]
