import json
import re
from importlib import metadata
from pathlib import Path

import pytest

from hanzo_recall.model.caller import Caller
from hanzo_recall.plugins import catalog
from hanzo_recall.transfer.importing import import_path
from hanzo_recall.transfer.readers import streaming
from hanzo_recall.transfer.reading import Entry, Reader
from tests.harness import contents
from tests.transfer.stored import SAMPLES, everything, lines, live, sample, write


@pytest.mark.parametrize(
    ("name", "title", "said"),
    [
        ("chatgpt.json", "ChatGPT export", ["Why is my café loaf flat?", "The starter is too young."]),
        ("claude.json", "Claude.ai conversations", ["Which knot holds the café's awning?", "A taut-line hitch."]),
    ],
)
async def test_a_chat_gives_what_was_said_as_one_thread(service, name, title, said):
    assert (await import_path(service, SAMPLES / name))["formats"] == {title: 1}
    found = await live(service)
    assert list(found) == said
    assert [(m["position"], m["metadata"]["role"]) for m in found.values()] == [(0, "user"), (1, "assistant")]
    assert len({m["thread"] for m in found.values()}) == 1
    assert all(m["created_at"].startswith("2026") for m in found.values())
    assert contents(await service.recall("cafe", scope="*"))[0] == said[0]


def chat(*texts):
    return {"uuid": "k", "chat_messages": [{"uuid": n, "sender": "human", "text": t} for n, t in enumerate(texts)]}


async def test_chats_are_redacted_unless_that_is_turned_off(service):
    key = "ghp_" + "a1B2" * 9
    file = write("a.json", json.dumps([{**chat(f"Use {key} to push"), "name": f"About {key}"}]))
    assert (await import_path(service, file))["redacted"] == 1
    assert list(await live(service)) == ["Use [redacted] to push"]
    assert key not in json.dumps(await everything(service))
    await import_path(service, file, redact=False, scope="raw")
    assert f"Use {key} to push" in await live(service)


async def test_a_message_past_the_size_limit_is_split(service):
    text = " ".join(f"w{n}" for n in range(30_000))
    await import_path(service, write("a.json", json.dumps([chat(text, "After")])))
    assert " ".join(await live(service)) == f"{text} After"


async def test_a_broken_conversation_costs_only_itself_and_a_cut_file_only_its_rest(service):
    text = json.dumps([chat("Half \ud83d", 5, "Other half \ude00 \\ud83d"), {"uuid": "x"}, None, chat("Cut off")])
    report = await import_path(service, write("a.json", text[:-9]))
    places = [problem["place"] for problem in report["problems"]]
    assert places == ["conversation 1, message 2", "conversation 2", "conversation 3", "conversation 4"]
    assert list(await live(service)) == ["Half \ufffd", "Other half \ufffd \\ud83d"]


async def test_a_chatgpt_tree_with_a_cycle_or_no_current_node_is_read(service):
    [first], [second] = sample("chatgpt.json"), sample("chatgpt.json")
    first["mapping"]["root"]["parent"] = "e"
    await import_path(service, write("a.json", json.dumps([first, {**second, "id": "c2", "current_node": None}])))
    assert sorted(m["content"][:3] for m in await everything(service)) == ["The", "The", "Why", "Why"]


async def test_a_transcript_goes_to_the_project_that_it_took_place_in(service):
    project = write("app/.git/HEAD", "ref: refs/heads/main").parent.parent.absolute()
    text = (SAMPLES / "transcript.jsonl").read_text().replace("/nowhere/app", str(project))
    assert (await import_path(service, write("a.jsonl", text)))["scopes"] == {Caller.local(project).home: 1}


async def test_a_graph_with_an_odd_entity_and_a_broken_line_comes_in(service):
    report = await import_path(
        service, write("memory.json", b'{"type":"ent\n' + (SAMPLES / "memory.jsonl").read_bytes())
    )
    assert [problem["place"] for problem in report["problems"]] == ["line 1"]
    found = await live(service)
    assert found["Lighthouse (building)"]["links"] == [{"id": found["Harbour (place)"]["id"], "type": "stands_at"}]
    assert {"Lighthouse stands at Harbour", "Pilot boat: Painted orange"} < set(found)
    assert contents(await service.recall("When was the lighthouse built?"))[0] == "Lighthouse: Built in 1871"


async def test_other_servers_keep_their_times_and_tags(service):
    for name in "mem0.json", "service.json":
        await import_path(service, SAMPLES / name)
    found = await live(service)
    tea, router = found["Likes the café's green tea"], found["The café's router is in the attic"]
    assert (tea["created_at"], tea["tags"], tea["metadata"]) == (
        "2026-03-02T04:00:00+00:00",
        ["food"],
        {"mood": "calm"},
    )
    assert (router["created_at"], router["tags"]) == ("2026-01-01T00:00:00.500000+00:00", ["network", "home"])
    assert found["Backups run at night"]["tags"] == ["ops", "backup"]
    assert "Has a parking permit" not in found


async def test_hanzos_log_is_in_local_time_and_an_entry_may_look_like_markdown(service, zone):
    zone("JST-9")
    await import_path(service, SAMPLES / "MEMORY.md")
    assert [(m["created_at"][5:16], m["content"]) for m in await everything(service)] == [
        ("03-04T00:15", "The kiln is fired on Thursdays"),
        ("03-04T00:16", "Glaze order:\n- celadon\n- tenmoku\n\n## Then\nsweep the café, 掃除"),
        ("03-05T09:00", "Clay comes from the north quarry"),
    ]


async def test_a_note_is_cut_at_its_structure(service):
    await import_path(service, SAMPLES / "coffee.md")
    parts = list((await live(service)).values())
    assert [(p["content"].split("\n")[0], p["metadata"].get("category"), p["tags"][2:]) for p in parts] == [
        ("Coffee", None, []),
        ("Coffee > Observations", "method", ["brewing"]),
        ("Coffee > Observations", "ratio", []),
        ("Coffee > Observations", None, []),
        ("Coffee > Relations", None, []),
        ("Coffee > Script", None, []),
    ]
    assert (parts[0]["tags"], parts[0]["created_at"][:10]) == (["drinks", "morning"], "2026-02-03")
    assert parts[0]["source"]["file"] == str((SAMPLES / "coffee.md").resolve())


@pytest.mark.parametrize("kind", ["type: feedback", "metadata:\n  type: feedback"])
async def test_claude_codes_memory_folder(service, kind):
    write("memory/MEMORY.md", "- [Tests](tests.md) — how to run them")
    write("memory/tests.md", f"---\nname: Testing\ndescription: How to test\n{kind}\n---\nUse a real database.")
    assert (await import_path(service, "memory"))["formats"] == {"Markdown": 2}
    found = await live(service)
    assert found["Testing\n\nUse a real database."]["metadata"]["type"] == "feedback"
    [link] = found["MEMORY\n\n- [Tests](tests.md) — how to run them"]["links"]
    assert link["id"] == found["Testing\n\nHow to test"]["id"]


@pytest.mark.parametrize(
    "front", ["a: &a [x, x]\nb: [*a, *a]", "a: " + "[" * 500 + "]" * 500, "a: !!binary aGk=", "title: a: b", "- a"]
)
async def test_front_matter_that_is_not_plain_stays_text(service, front):
    assert (await import_path(service, write("a.md", f"---\n{front}\n---\n\nBody")))["failed"] == 0
    parts = await live(service)
    assert front in "".join(parts)
    assert not any("metadata" in part for part in parts.values())


@pytest.mark.parametrize(
    "table",
    [
        "content,tags,date\nCafé,a,2026-05-14\n",
        "\ufeffContent ; Tags ; Date\r\n\r\nCafé;a;14.05.2026\r\n;;\r\n",
        "Notes\nExported today,,\n\nDate,Text,Tag\n5/14/2026,Café,#a\nDate,Text,Tag\n",
        'sep=\t\nnote\ttags\tcreated at\n"Café"\ta\tMay 14, 2026\n',
    ],
)
async def test_tables_as_spreadsheets_save_them(service, table):
    assert (await import_path(service, write("a.csv", table)))["failed"] == 0
    [memory] = await everything(service)
    assert (memory["content"], memory["tags"], memory["created_at"][:10]) == ("Café", ["a"], "2026-05-14")


async def test_doubtful_rows_are_reported_not_guessed(service):
    table = 'content,date\nA,01/02/2026\nB,2026-01-02,extra\n"C"x,\nD,\n"E,\nF,\n'
    report = await import_path(service, write("a.csv", table))
    assert [problem["place"] for problem in report["problems"]] == ["line 2", "line 3", "line 4", "line 6"]
    assert "day first or month first" in report["problems"][0]["reason"]
    assert list(await live(service)) == ["D"]


async def test_a_table_with_no_content_column_gives_whole_rows(service):
    await import_path(service, write("a.csv", "host,port\nalpha,81\n"))
    await import_path(service, write("b.csv", "content\nOne, two\nThree, four\n"))
    assert set(await live(service)) == {"host: alpha\nport: 81", "One, two", "Three, four"}


async def test_our_lines_are_not_taken_for_another_format(service):
    record = {"content": '"mapping": 1', "metadata": {"type": 1, "sessionId": 1, "name": 1, "entityType": 1}}
    assert (await import_path(service, write("backup", lines(record))))["formats"] == {"JSON Lines": 1}


async def test_records_past_the_limits_are_refused(service, monkeypatch):
    deep = await import_path(service, write("a.json", '[{"content": "a", "b": ' + "[" * 10**6))
    assert "nests deeper than 200" in deep["problems"][0]["reason"]
    monkeypatch.setattr(streaming, "RECORD_BYTES", 100_000)
    records = [{"content": "Before"}, {"content": "x" * 300_000}, {"content": "After"}]
    for name, text in ("b.json", json.dumps(records)), ("c.jsonl", lines(*records)):
        [problem] = (await import_path(service, write(name, text)))["problems"]
        assert "limit for one record" in problem["reason"]
    assert set(await live(service)) == {"Before", "After"}


TODO = Reader(
    "to-do list",
    lambda source: source.name.endswith("todo.txt"),
    lambda source: (Entry("", {"content": line}) for line in source.text().splitlines()),
)


async def test_another_package_adds_a_reader_and_a_broken_one_is_only_a_notice(service, monkeypatch):
    offered = catalog.offered
    targets = {"todo": "tests.transfer.test_readers:TODO", "broken": "no_such_module:READER"}
    more = {name: metadata.EntryPoint(name, target, "") for name, target in targets.items()}
    monkeypatch.setattr(catalog, "offered", lambda group=catalog.BACKENDS: offered(group) | more)
    Path("todo.txt").write_text("Water the fern\nFeed the cat")
    report = await import_path(service, "todo.txt")
    assert (report["formats"], report["added"]) == ({"to-do list": 1}, 2)
    assert "broken cannot be loaded" in report["notices"][0]


async def test_pythons_not_a_number_is_null_but_not_inside_a_text(service):
    text = 'It said {"a": NaN}'
    await import_path(service, write("a.json", json.dumps([{"content": text, "metadata": {"score": float("nan")}}])))
    assert (await live(service))[text]["metadata"] == {"score": None}


@pytest.mark.parametrize("name", ["MEMORY.md", "coffee.md"])
async def test_no_break_spaces_leave_the_structure_as_it_is(service, name):
    plain = await import_path(service, SAMPLES / name, scope="plain")
    pasted = re.sub(r"(?m)^[-#].*", lambda line: line[0].replace(" ", "\xa0"), (SAMPLES / name).read_text())
    report = await import_path(service, write(name, pasted.replace("\n", "\r\n")))
    assert (report["formats"], report["added"]) == (plain["formats"], plain["added"])
