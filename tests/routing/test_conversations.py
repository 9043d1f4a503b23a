"""Conversations stay on the user's side until they are turned on for a place."""

import pytest

from hanzo_recall.access import tokens
from hanzo_recall.errors import NotFound
from hanzo_recall.transfer.importing import import_path
from tests.clients.transcripts import Session
from tests.harness import contents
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
