import json
import random
import subprocess
from pathlib import Path

import pytest

from hanzo_recall.clients import capture, events
from hanzo_recall.transfer.importing import import_path
from hanzo_recall.writing.retiring import purge_overdue
from tests.clients.transcripts import ENDS, ERROR, Session
from tests.harness import cli, cli_json
from tests.transfer.stored import everything

KEY = "ghp_" + "a1B2" * 9


@pytest.fixture(autouse=True)
def _repository(home):
    subprocess.run("git init -q && git remote add origin git@example.com:acme/orchard", shell=True, check=True)


async def end_turn(service, session, **given):
    """The hook's work, without the time to start a process."""
    given = {"session_id": session.name, "cwd": session.folder, "transcript_path": str(session.file)} | given
    await capture.capture(service, events.parse(session.client, ENDS[session.client], given), "")


async def texts(service):
    return [memory["content"] for memory in sorted(await everything(service), key=lambda m: m["created_at"])]


@pytest.mark.parametrize("client", ENDS)
async def test_a_turn_is_one_memory_and_an_import_finds_the_same(service, client):
    session = Session(client)
    session.repair()
    assert session.hook() in ("", "{}\n")
    session.turn(f"Push it with {KEY} please", "The branch is pushed, with export DB_PASS=hunter2hunter")
    for _ in range(2):
        await end_turn(service, session)
    stored = await everything(service)
    assert await texts(service) == [
        "User: Why does the build of the orchard fail?\n\nAgent: The pears package was missing from the requirements."
        "\n\nChanged: requirements.txt" + f"\n\nGot past: `make test`: {ERROR}" * (client != "cursor"),
        "User: Push it with [redacted] please\n\nAgent: The branch is pushed, with export DB_PASS=[redacted]",
    ]
    assert {(m["kind"], m["scope"], "events" in m) for m in stored} == {("conversation", service.caller.home, False)}
    report = await import_path(service, session.file)
    assert (report["unchanged"], report["failed"]) == (2, 0)
    assert await everything(service) == stored


@pytest.mark.parametrize("change", ["edit", "forget", "overdue", "purge", "move"])
async def test_capturing_or_importing_again_undoes_nothing(service, clock, change):
    session = Session("claude-code")
    session.repair()
    await end_turn(service, session)
    [memory] = await everything(service)
    if change == "edit":
        await service.update(memory["id"], content="Add pears to the requirements")
    elif change == "move":
        await service.update(memory["id"], scope="elsewhere")
    else:
        cli("forget", memory["id"], *["--purge"] * (change == "purge"))
    if change == "overdue":
        clock(40 * 86_400)
        await purge_overdue(await service.store())
    changed = await everything(service)
    assert changed != [memory]
    session.user("<task-notification>The tests have ended</task-notification>")
    session.agent("The tests pass too.")
    await end_turn(service, session)
    await import_path(service, session.file)
    subprocess.run(["git", "remote", "set-url", "origin", "git@example.com:other/orchard"], check=True)
    session.hook()
    await import_path(service, session.file)
    assert await everything(service) == changed


async def test_a_transcript_that_lags_or_breaks_off_loses_nothing(service):
    session = Session("claude-code")
    session.user("Which port does the staging database use?")
    session.run("grep port settings", "5433")
    await end_turn(service, session, last_assistant_message="It uses 5433.")
    first = ["User: Which port does the staging database use?\n\nAgent: It uses 5433."]
    assert await texts(service) == first
    session.agent("It uses 5433.")
    session.turn("And which does production use?", "It uses 5432.")
    whole = session.file.read_bytes()
    session.file.write_bytes(whole[:-30])
    await end_turn(service, session)
    session.file.write_bytes(whole + b'junk\n[1]\n{"type": "user"}\n')
    await end_turn(service, session)
    assert await texts(service) == [*first, "User: And which does production use?\n\nAgent: It uses 5432."]


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
async def test_the_hook_reads_only_the_end_of_a_long_transcript(service, client, monkeypatch):
    session = Session(client)
    for number in range(40):
        session.user(f"An early question, with the number {number}")
        session.run("cat log", "x" * 200_000)
    session.repair()
    read, feed = [], capture._feed
    monkeypatch.setattr(capture, "_feed", lambda transcript, line: (read.append(len(line)), feed(transcript, line)))
    await end_turn(service, session)
    assert sum(read) < 300_000
    session.user("A turn that is longer than the part that is read first")
    session.run("cat log", "x" * 2_000_000)
    session.agent("The log is all crosses.")
    session.turn("And one more turn before the hook runs", "Nothing is lost.")
    await end_turn(service, session)
    assert [text.split("Agent: ")[1][:11] for text in (await texts(service))[-3:]] == [
        "The pears p",
        "The log is ",
        "Nothing is ",
    ]


@pytest.mark.parametrize("client", ENDS)
async def test_nothing_that_we_injected_is_captured(service, client):
    await service.remember(fact := "The staging database listens on port 5433.")
    session = Session(client)
    given = session.hook("sessionStart")
    context = given if client == "claude-code" else next(iter(json.loads(given).values()))
    context = context["additionalContext"] if isinstance(context, dict) else context
    assert fact in context
    session.context(context)
    session.turn("Let us begin with the first task", "I am ready for it.")
    await end_turn(service, session)
    session.turn(f"Move staging to a new port\n{context}", f"{context}\nMy notes say: {fact} It is on 6543 now.")
    await end_turn(service, session)
    assert "User: Move staging to a new port\n\nAgent: It is on 6543 now." in await texts(service)
    assert sum("5433" in text for text in await texts(service)) == 1
    assert "5433" not in "".join(file.read_text() for file in Path.home().glob(".hanzo/hooks/**/*.json"))


async def test_cursor_needs_no_transcript(service):
    session = Session("cursor")
    given = {"transcript_path": None, "conversation_id": "s1", "workspace_roots": [session.folder], "cwd": None}
    session.hook("beforeSubmitPrompt", prompt="Why does the build of the orchard fail?", **given)
    session.hook("postToolUseFailure", tool_input={"command": "make test"}, error_message=ERROR, **given)
    session.hook("afterFileEdit", file_path=f"{session.folder}/requirements.txt", **given)
    session.hook("afterAgentResponse", text="The pears package was missing from the requirements.", **given)
    session.hook("stop", **given)
    [text] = await texts(service)
    assert text.endswith(f"requirements.\n\nChanged: requirements.txt\n\nGot past: `make test`: {ERROR}")
    assert not list(Path.home().glob(".hanzo/hooks/sessions/*turn*"))
    session.repair()
    assert (await import_path(service, session.file))["unchanged"] == 1


async def test_a_session_has_one_summary_without_the_analysis(service):
    async def compact(text, session="s1"):
        event = events.parse("claude-code", "PostCompact", {"session_id": session, "compact_summary": text})
        await capture.capture(service, event, "")

    for number in range(7):
        await compact(
            f"<analysis>I must write a <summary> now</analysis>\n<summary>\nStep {number} is done\n</summary>"
        )
    await compact("<analysis>Cut off before the summary", "s2")
    await compact("Here it is:\n<summary>It has <details><summary>parts</summary></details></summary>", "s3")
    await compact("We styled the <summary> element", "s4")
    assert await texts(service) == [
        "Step 6 is done",
        "It has <details><summary>parts</summary></details>",
        "We styled the <summary> element",
    ]
    assert (await service.recall("step", tags=["summary"]))["memories"][0]["thread"] == "s1"


async def test_a_project_can_be_left_out(service, tmp_path):
    (below := Path("below").absolute()).mkdir()
    assert cli_json("capture", "off") == {"scope": service.caller.home, "capture": False}
    session, other = Session("claude-code", below), Session("codex", tmp_path)
    session.repair()
    session.hook()
    session.hook("PostCompact", compact_summary="We talked")
    report = cli_json("import", session.file)
    assert "no_capture" in report["notices"][0]
    assert await texts(service) == []
    other.turn("A question in another project", "It is kept.")
    other.hook()
    cli("capture", "on")
    session.turn("A question once capture is on", "It is kept.")
    session.hook()
    assert [text[:16] for text in await texts(service)] == ["User: A question"] * 2


async def test_the_hooks_of_an_earlier_connect_capture_no_turn(service):
    session = Session("claude-code")
    session.repair()
    session.user("Remember this: deploys go out on Tuesdays")
    for event in "SessionStart", "UserPromptSubmit", "PostCompact":
        session.hook(event, prompt="Remember this: deploys go out on Tuesdays", compact_summary="We talked")
    assert await texts(service) == ["We talked"]


async def test_steering_codex_keeps_the_first_request(service):
    session = Session("codex")
    session.user("Why is the orchard's build slow?")
    session.run("make", "ok")
    session.turn("Look at the cache too", "It has no cache.")
    for _ in range(2):
        await end_turn(service, session)
    assert (await import_path(service, session.file))["unchanged"] == 1
    assert await texts(service) == [
        "User: Why is the orchard's build slow?\nLook at the cache too\n\nAgent: It has no cache."
    ]


@pytest.mark.parametrize("client", ENDS)
async def test_fields_of_the_wrong_type_hold_up_no_later_turn(service, client):
    chance, session = random.Random(1), Session(client)

    def damaged(value):
        if chance.random() < 0.06:
            return chance.choice([None, 1, [], {}, "x", [1], {"a": None}, True])
        if isinstance(value, dict):
            return {name: damaged(each) for name, each in value.items()}
        return list(map(damaged, value)) if isinstance(value, list) else value

    session.turn("The first turn names the session", "It does.")
    start = session.file.read_text()
    session.repair()
    lines = list(map(json.loads, session.file.read_text().removeprefix(start).splitlines()))
    for number in range(30):
        session.file.write_text(start + "".join(f"{json.dumps(damaged(line))}\n" for line in lines))
        session.turn(f"A whole turn, with the number {number}", "It is kept.")
        await end_turn(service, session, session_id=f"s{number}")
    assert sum(text.endswith("It is kept.") for text in await texts(service)) == 30


@pytest.mark.parametrize(
    ("prompt", "notes"),
    [
        ("Remember this: the steps are:\n\n1. build\n2. ship\n\nNow go on", ["the steps are:\n\n1. build\n2. ship"]),
        ("remember this - we deploy on Tuesdays", ["we deploy on Tuesdays"]),
        ("Could you please remember this: staging needs the VPN", ["staging needs the VPN"]),
        ("Fix the test, and remember this: CI uses Python 3.12 \n\nThanks", ["CI uses Python 3.12"]),
        ("Well, do you remember this: the bug from yesterday?", []),
        ("Remember this-or-that bug from yesterday", []),
    ],
)
async def test_the_ways_of_asking_to_remember(service, prompt, notes):
    (session := Session("claude-code")).turn(prompt, "Noted.")
    await end_turn(service, session)
    assert [memory["content"] for memory in await everything(service) if memory["kind"] == "note"] == notes
