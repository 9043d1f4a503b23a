"""Which project a folder belongs to, with real git."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from hanzo_recall import MemoryService
from hanzo_recall.errors import ConfigError, InvalidInput
from hanzo_recall.model import checkouts, labels
from hanzo_recall.model.caller import Caller
from tests.harness import COMMAND, agent, cli, cli_json, contents


@pytest.fixture(params=["birth times", "no birth times"])
def _any_file_system(request, monkeypatch):
    if request.param == "no birth times":
        monkeypatch.setattr(checkouts, "_birth_time", lambda *_: None)


def git(*arguments):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", *settings, *arguments], check=True, capture_output=True)


def repository(name, origin=None):
    git("init", name)
    git("-C", name, "commit", "--allow-empty", "-m", "first")
    if origin:
        git("-C", name, "remote", "add", "origin", f"git@example.com:{origin}.git")


def caller(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Caller.working_in(Path(folder))


def writes(folder):
    return caller(folder).writing(None)


def reads(folder):
    return caller(folder).reading(None)


@pytest.mark.usefixtures("_any_file_system")
def test_a_new_origin_reads_the_old_ones_and_never_the_reverse():
    repository("app", "old/app")
    repository("other-clone", "old/app")
    names = [writes("app")]
    for owner in "new", "newer":
        git("-C", "app", "remote", "set-url", "origin", f"https://example.com/{owner}/app")
        names.append(writes("app"))
    Path("app").rename("renamed")
    assert names == [f"project/example.com/{owner}/app" for owner in ("old", "new", "newer")]
    assert set(names) <= set(reads("renamed"))
    assert set(names) & set(reads("other-clone")) == {names[0]}


@pytest.mark.usefixtures("_any_file_system")
def test_a_repository_with_no_origin_keeps_its_released_name_when_it_moves():
    repository("app")
    git("clone", "app", "clone")
    name = f"project/app-{labels.digest(ascii(str(Path('app/.git').resolve())))[:8]}"
    assert writes("app") == writes("clone") == name
    Path("app").rename("renamed")
    assert writes("renamed") == writes("clone") == name
    # As a move to another disk does it.
    shutil.copytree("renamed", "disk/renamed")
    shutil.rmtree("renamed")
    assert writes("disk/renamed") == name


@pytest.mark.usefixtures("_any_file_system")
@pytest.mark.parametrize("remove", [shutil.rmtree, lambda name: Path(name).rename("away")])
@pytest.mark.parametrize("origins", [(None, None), ("one/app", "two/app"), ("one/app", None), (None, "two/app")])
def test_another_repository_at_the_same_path_inherits_nothing(remove, origins):
    repository("app", origins[0])
    before = caller("app").reading("project")
    remove("app")
    repository("app", origins[1])
    assert set(before).isdisjoint(reads("app"))
    assert not Path("away").exists() or caller("away").reading("project") == before


@pytest.mark.usefixtures("_any_file_system")
@pytest.mark.parametrize("seed", range(3))
def test_through_random_changes_a_repository_reads_all_that_it_wrote_and_nothing_else(seed):
    rng, written = random.Random(seed), {}
    for step in range(40):
        name, other = rng.sample("abcd", 2)
        change = rng.choice(["origin", "no origin", "rename", "replace"]) if name in written else "replace"
        if change == "replace":
            shutil.rmtree(name, ignore_errors=True)
            repository(name)
            written[name] = set()
        elif change != "rename":
            git("-C", name, "config", "remote.origin.url", f"git@example.com:{step}/app.git")
            if change == "no origin":
                git("-C", name, "remote", "remove", "origin")
        elif other not in written:
            Path(name).rename(other)
            written[other] = written.pop(name)
        for each, scopes in written.items():
            scopes.add(writes(each))
            assert set(caller(each).reading("project")) == scopes
        assert len(set().union(*written.values())) == sum(map(len, written.values()))


def test_a_fresh_clone_in_place_keeps_the_earlier_names():
    repository("app", "old/app")
    old = writes("app")
    git("-C", "app", "remote", "set-url", "origin", "git@example.com:new/app.git")
    writes("app")
    shutil.rmtree("app")
    repository("app", "new/app")
    assert old in reads("app")


def test_shared_commits_do_not_join_projects():
    repository("template", "all/template")
    shutil.copytree("template", "copy")
    git("-C", "copy", "remote", "set-url", "origin", "git@example.com:mine/app.git")
    assert writes("template") not in reads("copy")
    assert writes("copy") not in reads("template")


async def test_a_submodule_reads_its_parent_and_a_nested_repository_does_not():
    repository("lib")
    repository("app", "team/app")
    git("-C", "app", "submodule", "add", str(Path("lib").resolve()), "vendor/lib")
    repository("app/unrelated")
    assert writes("app") not in reads("app/unrelated")
    async with MemoryService(caller=caller("app")) as parent:
        module = parent.acting_as(caller("app/vendor/lib"))
        await parent.remember("of the parent")
        await module.remember("of the module")
        assert contents(await module.recall(scope="project")) == ["of the module", "of the parent"]
        assert contents(await parent.recall()) == ["of the parent"]


@pytest.mark.usefixtures("_any_file_system")
def test_plain_folders_are_projects_and_keep_their_memories_after_git_init():
    reads(".")
    first, second = writes("clientA"), writes("clientB")
    assert first not in reads("clientB")
    assert writes("clientA/docs/deep") == first
    git("init", "clientA")
    assert writes("clientA") == first
    git("-C", "clientA", "remote", "add", "origin", "git@example.com:a/app.git")
    assert first in reads("clientA/docs")
    assert writes("clientB/part") == second
    git("init", "clientB/part")
    assert second in reads("clientB/part")
    assert writes("clientB/part") not in reads("clientB")


def test_git_init_above_a_plain_project_keeps_it():
    name = writes("app/api")
    git("init", "app")
    assert name in reads("app")


def test_a_clone_in_place_of_a_plain_folder_inherits_nothing():
    name = writes("app")
    Path("app").rename("away")
    repository("app", "other/app")
    assert name not in reads("app")
    assert writes("away") == name


def test_a_repository_of_dotfiles_joins_nothing_and_is_still_read(home):
    repository(str(home), "me/dotfiles")
    assert writes(home / "clientA") not in reads(home / "clientB")
    assert "project/example.com/me/dotfiles" in reads(home / "clientB")


async def test_python_writes_to_global_outside_a_repository_and_commands_do_not(service):
    await service.remember("from Python")
    await service.remember("from Python, to the project", scope="project")
    cli("remember", "from a command")
    assert contents(await service.recall(scope="global")) == ["from Python"]
    assert contents(await service.recall(scope="project")) == ["from a command", "from Python, to the project"]


@pytest.mark.parametrize("where", ["home", "root"])
def test_the_home_and_root_folders_have_no_project(home, where):
    there = caller(home if where == "home" else home.anchor)
    assert there.writing(None) == "global"
    for use in there.reading, there.writing:
        with pytest.raises(InvalidInput, match=f"is the {where} folder"):
            use("project")


async def test_a_server_in_the_home_folder_takes_the_workspace_from_cursors_entry(home, monkeypatch):
    work = Path.cwd()
    arguments = json.loads(cli("connect", "cursor", "--print").stdout)["mcpServers"]["hanzo-recall"]["args"]
    options = arguments[arguments.index("serve") + 1 :]
    monkeypatch.chdir(home)
    async with agent(*(each.replace("${workspaceFolder}", str(work)) for each in options)) as client:
        await client.call("remember", content="of the workspace")
    async with agent(*options) as client:
        assert contents(await client.call("recall")) == []
        assert "home folder" in await client.error("remember", content="x", scope="project")
    assert contents(cli_json("recall", "--scope", "project", cwd=work)) == ["of the workspace"]


async def test_spellings_of_the_special_scopes(service):
    for spelling, word in ("Project", "project"), ("global ", "global"), (" SESSION", "session"):
        assert "notices" not in await service.remember(word, scope=spelling)
        assert contents(await service.recall(scope=word)) == contents(await service.recall(scope=spelling)) == [word]
    for name in "user", "personal":
        [told] = (await service.remember("elsewhere", scope=name))["notices"]
        assert f"give the scope '{name}'" in told


def test_processes_that_record_at_once_lose_nothing(home):
    names = [f"app{n}" for n in range(4)]
    for name in names:
        git("init", name)
    script = "from hanzo_recall.model.caller import Caller; import sys; print(flush=True); input(); Caller.local()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    running = [subprocess.Popen([COMMAND[0], "-c", script], cwd=name, **pipes) for name in names]
    for process in running:
        process.stdout.readline()
    for process in running:
        os.write(process.stdin.fileno(), b"\n")
    for process in running:
        process.communicate()
    assert len(json.loads((home / ".hanzo" / "projects.json").read_text())["checkouts"]) == len(names)


def test_a_home_that_cannot_be_written_changes_no_answer(home):
    shutil.rmtree(home / ".hanzo")
    # File modes do not stop root, but a file in the folder's place does.
    (home / ".hanzo").touch()
    repository("app", "team/app")
    assert writes("app") == "project/example.com/team/app"
    assert writes("plain") in reads("plain")


@pytest.mark.parametrize(("text", "cause"), [('{"format": 2}', "newer"), ('{"form', "cannot be read")])
def test_a_newer_or_damaged_record_is_refused_untouched(home, text, cause):
    (file := home / ".hanzo" / "projects.json").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        writes("app")
    assert file.read_text() == text


async def test_the_unified_tool_works_with_no_project(home, monkeypatch):
    monkeypatch.chdir(home)
    async with agent("--tools", "unified") as client:
        await client.call("memory", action="create", content="likes tea")
        assert contents(await client.call("memory", action="recall", query="tea")) == ["likes tea"]


async def test_a_running_server_follows_git_init_and_a_new_origin():
    async with agent() as server:
        await server.call("remember", content="in a plain folder")
        for action, name in ("add", "old/app"), ("set-url", "new/app"):
            git("init")
            git("remote", action, "origin", f"git@example.com:{name}.git")
            saved = await server.call("remember", content=name)
            assert (await server.call("get", id=saved["id"]))["scope"] == f"project/example.com/{name}"
        git("remote", "set-url", "origin", "git@example.com:newest/app.git")
        cli("remember", "from a command")
        assert "from a command" in (await server.client.read_resource("memory://briefing")).contents[0].text
        assert len(contents(await server.call("recall"))) == 4


def test_a_running_program_does_not_follow_another_repository_that_takes_its_path():
    repository("app", "one/app")
    running = caller("app")
    Path("app").rename("moved")
    assert running.refreshed().home == "project/example.com/one/app"
    repository("app", "other/app")
    assert running.refreshed().home == "project/example.com/one/app"


async def test_a_key_has_one_live_memory_after_the_origin_changes():
    repository(".", "old/app")
    async with MemoryService() as service:
        old = await service.remember("Deploys are on Tuesdays", key="deploy-day")
        git("remote", "set-url", "origin", "git@example.com:new/app.git")
        assert (await service.remember("Deploys are on Fridays", key="deploy-day"))["superseded"] == [old["id"]]
        assert contents(await service.recall(key="deploy-day")) == ["Deploys are on Fridays"]


def test_a_running_program_records_its_folder_again_after_the_data_folder_is_deleted():
    running = caller("notes")
    scope = running.writing(None)
    running = running.refreshed()
    shutil.rmtree(checkouts.location().parent)
    running.refreshed().writing(None)
    Path("notes").rename("renamed")
    assert writes("renamed") == scope
