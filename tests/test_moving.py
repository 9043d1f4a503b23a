"""Moving memories between scopes, by `move` and by import."""

import json
import re
from pathlib import Path

import pytest

from hanzo_recall.errors import InvalidInput
from hanzo_recall.model.packing import unpack
from hanzo_recall.plugins import scanning
from hanzo_recall.transfer.importing import import_path, undo_import
from hanzo_recall.writing import moving
from tests.harness import contents
from tests.test_cli import data, run
from tests.test_projects import caller, git, repository, writes
from tests.transfer.stored import everything, exported, write


async def thread_order(service, scope):
    ids = [memory["id"] for memory in (await service.recall(scope=scope))["memories"]]
    memories = map(unpack, await (await service.store()).read(ids=ids))
    return sorted((memory["position"], memory["content"]) for memory in memories)


async def test_a_move_keeps_ids_history_links_and_hidden_memories(service):
    old = (await service.remember("Port 1", scope="a"))["id"]
    new = (await service.remember("Port 2", scope="a", supersedes=[old]))["id"]
    hidden = (await service.remember("Forgotten", scope="a"))["id"]
    outside = (await service.remember("Outside", scope="c"))["id"]
    await service.forget([(await service.remember("Purged", scope="a"))["id"]], purge=True)
    await service.forget([hidden])
    await service.update(new, content="Port 3", links=[outside])
    assert (await service.move("a", "b", dry_run=True))["count"] == 3
    assert (await service.move("a", "b"))["count"] == 3
    assert await everything(service, scope="a") == []
    assert contents(await service.recall("port", scope="b")) == ["Port 3"]
    moved = await service.get(new)
    assert {"Port 1", "Port 2"} <= {version["content"] for version in moved["history"]}
    assert [link["id"] for link in (await service.get(outside))["links"]] == [new]
    assert contents(await service.recall(scope="b", forgotten=True)) == ["Forgotten"]
    assert (await service.move("a", "b"))["count"] == (await service.move("b", "b"))["count"] == 0


async def test_a_thread_keeps_its_order_also_when_the_move_is_interrupted(service, monkeypatch):
    await service.remember("there already", scope="b", thread="t")
    for day in 5, 4, 3, 2, 1:
        await service.remember(f"day {day}", scope="a", thread="t", created_at=f"2026-01-0{day}")
    monkeypatch.setattr(scanning, "_BATCH", 2)

    async def once(*arguments, edit=moving.edit):
        await edit(*arguments)
        raise OSError

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(moving, "edit", once)
        await service.move("a", "b")
    assert (await service.move("a", "b"))["count"] == 3
    assert await thread_order(service, "b") == list(
        enumerate(["there already", *(f"day {n}" for n in range(5, 0, -1))])
    )


async def test_a_key_follows_its_memory_and_never_doubles(service):
    free = (await service.remember("one", scope="a", key="free"))["id"]
    await service.remember("in a", scope="a", key="used")
    await service.remember("in b", scope="b", key="used")
    reply = await service.move("a", "b")
    assert reply["count"] == 1
    assert "'used'" in reply["notices"][-1]
    assert (await service.remember("two", scope="b", key="free"))["id"] == free
    assert (await service.remember("three", scope="a", key="free"))["id"] != free
    assert sorted(contents(await service.recall(scope="b"))) == ["in b", "two"]
    assert sorted(contents(await service.recall(scope="a"))) == ["in a", "three"]


@pytest.mark.parametrize(
    "arguments", [{"scope": ""}, {"to": " "}, {"scope": "*"}, {"to": "team/*"}, {"tags": ""}, {"tags": []}]
)
async def test_a_move_needs_exact_names(service, arguments):
    with pytest.raises(InvalidInput):
        await service.move(**{"scope": "a", "to": "b", **arguments})


def test_the_command_gathers_a_projects_earlier_names(monkeypatch):
    repository("app", "old/app")
    repository("fresh", "new/app")
    monkeypatch.chdir("app")
    run("remember", "from before")
    for text in "tagged", "untagged":
        run("remember", text, "--scope", "drafts", "--tags", text)
    git("remote", "set-url", "origin", "git@example.com:new/app.git")
    assert "Moved 1 memory to project/example.com/new/app" in run("move", "project", "project")
    assert data("move", "drafts", "project", "--tags", "tagged")["count"] == 1
    monkeypatch.chdir("../fresh")
    assert contents(data("recall")) == ["tagged", "from before"]


async def test_importing_an_export_with_a_scope_moves_its_memories_there(service):
    for text in "plain", "edited", "moved since":
        saved = await service.remember(text, scope="old", thread="t")
        if text == "edited":
            await service.update(saved["id"], tags=["x"])
    write("f.jsonl", await exported(service, scope="old"))
    await service.update(saved["id"], scope="third")
    before = await exported(service)
    assert (await import_path(service, "f.jsonl", scope="project", dry_run=True))["moved"] == 3
    report = await import_path(service, "f.jsonl", scope="project")
    assert (report["added"], report["moved"], report["unchanged"]) == (0, 3, 0)
    assert await thread_order(service, "project") == list(enumerate(["plain", "edited", "moved since"]))
    assert (await import_path(service, "f.jsonl", scope="project"))["unchanged"] == 3
    await undo_import(service)
    assert await exported(service) == before


def claude_project(home, folder, *, transcript=True):
    """Claude Code's files for one working folder."""
    files = home / ".claude" / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(folder))
    write(files / "memory" / "notes.md", f"A note of {folder}")
    lines = [
        {"type": "user", "sessionId": str(folder), "uuid": cwd, "cwd": cwd, "message": {"content": f"Said in {cwd}"}}
        for cwd in (str(folder), f"{folder}/src")
    ]
    if transcript:
        write(files / "session.jsonl", "\n".join(map(json.dumps, lines)))


async def test_each_of_claude_codes_projects_gets_one_scope(service, home):
    repository("my-app", "team/app")
    repository("deleted", "team/deleted")
    Path("plain/inner").mkdir(parents=True)
    known = writes("deleted")
    Path("deleted").rename("elsewhere")
    for name in "gone-a", "gone-b", "deleted", "plain", "plain/inner":
        claude_project(home, Path(name).resolve())
    claude_project(home, "C:\\Users\\me\\app")
    for name in "my-app", "gone-c", "gone-d":
        claude_project(home, Path(name).resolve(), transcript=False)
    scopes = (await import_path(service, home / ".claude" / "projects"))["scopes"]
    assert sorted(scopes.values()) == [1] * 3 + [3] * 6
    assert "global" not in scopes
    assert scopes.keys() >= {known, writes("my-app"), writes("plain"), writes("plain/inner"), writes("gone-a")}
    assert (await import_path(service, home / ".claude" / "projects"))["added"] == 0


async def test_importing_with_a_scope_never_doubles_a_key(service):
    for scope in "a", "b":
        await service.remember(f"in {scope}", scope=scope, key="used")
    report = await import_path(service, write("f.jsonl", await exported(service, scope="a")), scope="b")
    assert "'used'" in report["notices"][0]
    assert contents(await service.recall(scope="b")) == ["in b"]


@pytest.mark.parametrize("moved", [False, True])
async def test_an_import_knows_its_earlier_memories_after_the_project_is_renamed(service, moved):
    repository("app", "old/app")
    file = write("app/notes.txt", "Kept.")
    other = write("app/other.txt", "First.")
    await import_path(service.acting_as(caller("app")), "app")
    git("-C", "app", "remote", "set-url", "origin", "git@example.com:new/app.git")
    renamed = service.acting_as(caller("app"))
    if moved:
        await renamed.move("project", "project")
    other.write_text("Second.")
    assert (await import_path(renamed, "app"))["added"] == 1
    assert (await import_path(renamed, "app"))["added"] == (await import_path(renamed, file))["added"] == 0
    assert sorted(contents(await renamed.recall())) == ["Kept.", "Second."]
