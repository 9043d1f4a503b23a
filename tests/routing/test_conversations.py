"""Conversations stay on the user's side until they are turned on for a place."""

import json
import subprocess

import pytest

from hanzo_recall.access import tokens
from hanzo_recall.errors import NotFound
from hanzo_recall.transfer.importing import import_path
from tests.clients.transcripts import Session
from tests.harness import COMMAND, cli, cli_json, contents
from tests.routing.stores import save, told

SCOPES = {"scopes": ["project/*"]}


@pytest.fixture
def transcript():
    (session := Session("codex")).repair()
    return session.file


async def test_a_scope_owner_gets_notes_and_no_conversations(machine, transcript):
    service = machine.service("one", "team", team=SCOPES)
    await save(service, "The pears are ripe", scope="project")
    for added in 1, 0:
        assert (await import_path(service, transcript))["added"] == added
    await service.enable("team")
    assert "missing from" not in repr(machine.calls["team"])
    assert len(contents(await service.recall("pears"))) == 2
    assert "still to be moved" not in told(await service.backends())
    await service.enable("team", {"conversations": True})
    assert (len(await machine.texts("team")), await machine.texts("one")) == (2, [])


async def test_a_shared_conversation_stays_shared_when_a_teammate_edits_it(machine, transcript):
    await import_path(machine.service("one", "team", team=SCOPES | {"conversations": True}), transcript)
    mate = machine.service("two", "team", team=SCOPES)
    [memory] = (await mate.recall("pears"))["memories"]
    await mate.update(memory["id"], content="Add pears")
    assert (await machine.texts("team"), await machine.texts("two")) == (["Add pears"], [])


async def test_a_conversation_stays_local_when_moved_and_purged_while_the_owner_is_down(machine, transcript):
    service = machine.service("one", "team", team=SCOPES)
    await import_path(service, transcript)
    [memory] = (await service.recall("pears"))["memories"]
    await service.update(memory["id"], scope="project/other")
    await service.forget([memory["id"]], purge=True)
    assert await machine.records("team") == []
    machine.down.add("team")
    assert (await import_path(service, transcript))["purged"] == 1


async def test_a_token_sees_captured_conversations_only_if_granted(service, transcript):
    await import_path(service, transcript)
    [memory], store = (await service.recall("pears"))["memories"], await service.store()
    plain = (await tokens.create(store, "plain", write=["*"]))[0].view(service)
    await plain.remember("We talked about pears", kind="conversation")
    assert contents(await plain.recall("pears")) == contents(await plain.recall()) == ["We talked about pears"]
    with pytest.raises(NotFound):
        await plain.get(memory["id"])
    _, text = await tokens.create(store, "granted", read=["project/*"], conversations=True)
    assert contents(await (await tokens.verify(store, text)).view(service).recall("pears")) == [memory["content"]]


def kinds():
    return sorted(memory.get("kind", "note") for memory in cli_json("recall")["memories"])


def test_a_shared_primary_gets_no_captured_turns_until_they_are_turned_on(redis):
    cli("enable", "redis", "--set", f"url={redis.url}")
    cli("use", "redis")
    session, advice = Session("claude-code"), "enable redis --set conversations=true"
    session.repair()
    session.turn("Remember this: deploys go out on Tuesdays", "Noted.")
    said = cli("connect", "claude-code", "--hooks").stdout
    assert advice in said
    assert "--import" not in said
    assert advice in cli("doctor").stdout
    assert cli_json("capture")["capture"] is False
    session.hook()
    session.hook("PostCompact", compact_summary="We talked")
    assert kinds() == ["note"]
    cli(*advice.split())
    session.turn("Why is the plum cache so slow today?", "It had no index.")
    session.hook()
    assert kinds() == ["conversation", "note"]


@pytest.mark.parametrize("enabled", [["sqlite"], ["redis"]], ids=["switching", "after an edit by hand"])
@pytest.mark.parametrize("imported", [False, True], ids=["captured", "imported"])
def test_use_moves_conversations_to_a_server_only_once_they_are_turned_on(redis, home, enabled, imported):
    (session := Session("codex")).repair()
    if imported:
        cli("import", session.file)
    else:
        session.hook()
    kinds()
    config = {"enabled_backends": enabled, "backend_configs": {"redis": {"url": redis.url}}}
    (home / ".hanzo" / "hanzo_config.json").write_text(json.dumps(config))
    refused = subprocess.run([*COMMAND, "use", "redis"], capture_output=True, text=True, check=False)
    assert "holds 1 of your captured turns" in refused.stderr
    cli("enable", "redis", "--set", "conversations=true")
    cli("use", "redis")
    assert kinds() == ["conversation"]


def test_a_mirror_on_a_server_says_that_it_gets_conversations(redis, transcript):
    cli("import", transcript)
    assert "conversations included (1)" in cli_json("enable", "redis", "--set", f"url={redis.url}")["notices"][0]
