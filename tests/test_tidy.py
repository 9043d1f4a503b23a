"""`tidy`: what it finds, what each verdict does, and undoing a run."""

import json
import os
import pty
import subprocess
import termios
import time
from pathlib import Path

import pytest

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.access import tokens
from hanzo_recall.errors import Forbidden, InvalidInput, NotFound
from hanzo_recall.model.caller import Caller
from hanzo_recall.transfer.importing import import_path
from tests.harness import COMMAND, agent, cli, cli_json, contents
from tests.transfer.stored import another_service, everything, exported, write

TOKEN = "ghp_" + "a1B2" * 9
OLD, NEW = "The staging database listens on port 5433", "The staging database now listens on port 6543"


async def save(service, content, **options):
    return (await service.remember(content, **options))["id"]


async def findings(service, **options):
    return [(each["kind"], each["subjects"]) for each in (await service.tidy(**options))["findings"]]


async def fields(service):
    ignored = ("events", "history", "updated_at", "saved_at")
    return [{name: value for name, value in m.items() if name not in ignored} for m in await everything(service)]


async def conflicted(service):
    saved = await save(service, "Lunch is at noon")
    async with another_service() as other:
        await import_path(other, write("a.jsonl", await exported(service)))
        await other.update(saved, content="Lunch is at one")
        await service.update(saved, content="Lunch is at two")
        await import_path(service, write("b.jsonl", await exported(other)))
    return saved


@pytest.fixture
async def untidy(service):
    conflict = await conflicted(service)
    pair = [await save(service, OLD, tags=["bug-fix"]), await save(service, NEW, tags=["BugFix"])]
    twice = [await save(service, "Use tabs.", tags=["BugFix"], pinned=True), await save(service, "use Tabs")]
    await save(service, "Use tabs.", scope="Team-Docs")
    await save(service, "Do not use tabs", scope="team_docs", thread="t")
    await save(service, "Glaciers carve valleys", scope="team_docs")
    return [
        ("conflict", [conflict]),
        ("duplicate", twice),
        ("scopes", ["team_docs", "Team-Docs"]),
        ("tags", ["BugFix", "bug-fix"]),
        ("correction", pair),
    ]


async def test_listing_finds_each_kind_and_changes_nothing(service, untidy):
    before = await exported(service)
    assert await findings(service) == untidy
    assert await findings(service, scope="team_docs") == []
    assert sum((listed := await service.tidy(limit=1))["counts"].values()) == 5
    assert [each["content"] for each in listed["findings"][0]["memories"]] == ["Lunch is at two", "Lunch is at one"]
    assert await exported(service) == before


@pytest.mark.parametrize("choice", [0, 1, -1])
async def test_every_verdict_is_kept_and_a_whole_run_is_undone(service, untidy, choice):
    before, run = await fields(service), None
    for finding in (await service.tidy())["findings"]:
        run = (await service.settle(finding["kind"], finding["subjects"], finding["verdicts"][choice], run=run))["run"]
    left = await findings(service)
    # Merging the scopes brings two notes on tabs together.
    assert [kind for kind, _ in left if kind != "correction"] == []
    assert untidy[-1] not in left
    assert (await service.undo_tidy())["run"] == run
    assert await fields(service) == before
    assert await findings(service) == untidy[1:]
    with pytest.raises(NotFound, match="no such run"):
        await service.undo_tidy(run)


async def test_what_the_verdicts_do(service, untidy):
    for (kind, subjects), verdict in zip(untidy, ["other", "merge", "merge", "merge", "newer"], strict=True):
        await service.settle(kind, subjects, verdict)
    live = {m["content"]: m for m in (await service.recall())["memories"]}
    assert sorted(live) == ["Lunch is at one", NEW, "use Tabs"]
    assert (live["use Tabs"]["pinned"], live["use Tabs"]["tags"]) == (True, ["BugFix"])
    assert (await service.overview())["scopes"] == {"global": 3, "team_docs": 3}
    with pytest.raises(NotFound, match="superseded or forgotten since"):
        await service.settle(*untidy[-1], "older")


async def test_a_pair_judged_both_is_no_longer_shown_as_later(service):
    async def with_later():
        return ["later" in each for each in (await service.recall(OLD, limit=1))["memories"]]

    pair = [await save(service, OLD), await save(service, NEW)]
    await service.settle("correction", pair, "both")
    assert await with_later() == [False]
    await service.undo_tidy()
    assert await with_later() == [True]


async def test_an_undo_leaves_later_changes(service):
    saved = await save(service, "a note", tags=["old", "other"])
    assert (await service.retag(["old", "absent"], "new"))["count"] == 1
    await service.update(saved, content="edited since", tags=["new", "later"])
    await service.undo_tidy()
    memory = await service.get(saved)
    assert (memory["content"], sorted(memory["tags"])) == ("edited since", ["later", "old"])


async def test_an_undo_keeps_keys_unique_and_threads_in_order(service):
    await save(service, "moved", scope="Team", key="k")
    said = [f"said {number}" for number in range(6)]
    for text in said:
        await save(service, text, scope="Team", thread="t")
    await service.settle("scopes", ["team", "Team"], "merge")
    await save(service, "saved since", scope="Team", key="k")
    assert "did not move" in (await service.undo_tidy())["notices"][0]
    memories = [m for m in await everything(service) if m["scope"] == "Team"]
    assert [m["content"] for m in sorted(memories, key=lambda m: m.get("position", -1))] == ["saved since", *said]


async def test_a_refused_verdict_is_no_run(service):
    await save(service, "a note", tags=["old"])
    run = (await service.retag(["old"], "new"))["run"]
    with pytest.raises(NotFound):
        await service.settle("correction", ["a", "b"], "newer")
    with pytest.raises(InvalidInput, match="earlier reply"):
        await service.settle("tags", ["a", "b"], "keep", run="made up")
    assert await service.undo_tidy() == {"run": run, "count": 1}


@pytest.mark.parametrize("pair", [("x == y", "x != y"), ("> 5", "< 5"), ("-1", "1"), ("push -f", "push -F")])
async def test_an_operator_or_option_is_not_mere_punctuation(service, pair):
    for text in pair:
        await save(service, f"The script needs {text}")
    assert [kind for kind, _ in await findings(service)] == ["correction"]


async def test_many_equal_notes_are_merged_in_one_walk(service):
    for marks in range(6):
        await save(service, "Use tabs" + "." * marks)
    for kind, subjects in await findings(service):
        await service.settle(kind, subjects, "merge")
    assert contents(await service.recall()) == ["Use tabs....."]


async def test_a_redacted_memory_keeps_what_led_to_it_also_after_an_undo(service):
    old, linking = await save(service, "Deploy by hand"), await save(service, "See the other note")
    async with MemoryService(PluginConfig(embedding={"enabled": False}, redact=False)) as careless:
        secret = await save(careless, f"Deploy with {TOKEN}", supersedes=[old])
    await service.update(linking, links=[secret])
    await service.settle("credential", [secret], "redact")
    await service.undo_tidy()
    [link] = (await service.get(linking))["links"]
    clean = await service.get(link["id"])
    assert (clean["content"], clean["history"][0]["id"]) == ("Deploy with [redacted]", old)


async def test_an_edit_after_a_merge_settles_its_conflict(service):
    await service.update(await conflicted(service), content="Lunch is at three")
    assert await findings(service) == []


@pytest.mark.parametrize("verdict", ["redact", "purge", "keep"])
async def test_stored_credentials_are_listed_masked_wherever_they_are(service, verdict):
    async with MemoryService(PluginConfig(embedding={"enabled": False}, redact=False)) as careless:
        await save(careless, f"Deploy with {TOKEN}", key="deploy", pinned=True)
        await careless.update(await save(careless, f"It was {TOKEN}"), content="Rotated")
        await careless.forget([await save(careless, "Forgotten", metadata={"token": TOKEN})])
    listed = await service.tidy()
    assert (listed["counts"], TOKEN in json.dumps(listed)) == ({"credential": 3}, False)
    for finding in listed["findings"]:
        await service.settle("credential", finding["subjects"], verdict)
    assert (await findings(service), TOKEN in await exported(service)) == ([], verdict == "keep")
    if verdict == "redact":
        assert sorted(contents(await service.recall())) == ["Deploy with [redacted]", "Rotated"]
        assert contents(await service.recall(key="deploy")) == ["Deploy with [redacted]"]
        assert contents(await service.recall(forgotten=True)) == ["Forgotten"]


async def test_a_scope_is_listed_once_its_project_has_moved_everywhere(service):
    def project(folder, owner):
        subprocess.run(["git", "init", "-q", folder], check=True)
        subprocess.run(["git", "-C", folder, "config", "remote.origin.url", f"git@example.com:{owner}/app"], check=True)
        return service.acting_as(Caller.working_in(Path(folder).absolute()))

    await save(project("one", "old"), "Saved before the move")
    project("two", "old")
    assert await findings(project("one", "new")) == []
    moved = project("two", "new")
    await save(moved, "A look-alike", scope="new/app")
    assert await findings(moved) == [
        ("moved", ["project/example.com/new/app", "project/example.com/old/app"]),
        ("scopes", ["project/example.com/new/app", "new/app"]),
    ]


async def test_a_token_sees_settles_and_undoes_only_its_own(service, untidy):
    store = await service.store()
    reader, writer = [
        (await tokens.create(store, name, **{name: ["global"]}))[0].view(service) for name in ("read", "write")
    ]
    assert await findings(reader) == []
    with pytest.raises(Forbidden):
        await reader.settle(*untidy[-1], "newer")
    assert (await reader.retag(["BugFix"], "x"))["count"] == 0
    assert await findings(writer) == [each for each in untidy if each[0] != "scopes"]
    run = (await writer.settle(*untidy[-1], "newer"))["run"]
    with pytest.raises(NotFound):
        await reader.undo_tidy(run)
    assert (await writer.undo_tidy())["count"] == 1


@pytest.mark.parametrize(
    ("kind", "subjects", "verdict"),
    [
        ("tags", ["a", "b"], "newer"),
        ("tags", ["a"], "merge"),
        ("tags", [TOKEN, "b"], "merge"),
        ("scopes", ["team/*", "b"], "merge"),
        ("scopes", ["project", "b"], "merge"),
        ("correction", ["a", "a"], "newer"),
        ("other", ["a", "b"], "merge"),
    ],
)
async def test_a_verdict_that_does_not_fit_is_refused(service, kind, subjects, verdict):
    with pytest.raises(InvalidInput):
        await service.settle(kind, subjects, verdict)


async def test_an_agent_tidies_with_the_prompt_and_the_tools(service):
    await save(service, "Another project's note", scope="other", tags=["a-b", "a_b"])
    conflict = await conflicted(service)
    old, new = await save(service, OLD), await save(service, NEW)
    async with agent() as client:
        assert [prompt.name for prompt in (await client.client.list_prompts()).prompts] == ["tidy"]
        text = (await client.client.get_prompt("tidy")).messages[0].content.text
        assert [each in text for each in (OLD, NEW, "Lunch is at one", "a_b")] == [True, True, True, False]
        await client.call("update", id=new, links=[{"id": old, "type": "both-true"}])
        await client.call("update", id=conflict, content="Lunch is at two")
        assert "no tidying" in (await client.client.get_prompt("tidy")).messages[0].content.text


def test_a_terminal_takes_one_key_for_each_and_a_pipe_only_lists():
    for text, tag in (OLD, "bugs"), (NEW, "bug"), ("Glaciers carve valleys", "bug"):
        cli("remember", text, "--tags", tag)
    before = cli_json("recall")
    assert "Nothing was changed" in cli("tidy", input="mn").stdout
    assert cli_json("tidy")["counts"] == {"tags": 1, "correction": 1}
    assert cli_json("recall") == before

    terminal, other_end = pty.openpty()
    with subprocess.Popen([*COMMAND, "tidy"], stdin=other_end, stdout=other_end) as process:
        os.close(other_end)
        shown = b""
        for asked, key in enumerate([b"2", b"n"], 1):
            while shown.count(b"[q] quit") < asked:
                shown += os.read(terminal, 4096)
            # Entering raw mode drops what was typed before it.
            while termios.tcgetattr(terminal)[3] & termios.ICANON:
                time.sleep(0.01)
            os.write(terminal, key)
    os.close(terminal)
    assert process.returncode == 0
    assert [(m["content"], m["tags"]) for m in cli_json("recall")["memories"]] == [
        ("Glaciers carve valleys", ["bugs"]),
        (NEW, ["bugs"]),
    ]
    assert "3 memories" in cli("tidy", "--undo").stdout
    assert [m["tags"] for m in cli_json("recall")["memories"]] == [["bug"], ["bug"], ["bugs"]]
    assert cli_json("retag", "bug", "bugs", "defect")["count"] == 3
