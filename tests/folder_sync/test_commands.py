"""The command and running servers, with real git and real rclone as the carriers."""

import asyncio
import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.folder_sync.machines import text_in
from tests.harness import agent, cli, cli_json, contents
from tests.servers.process import program


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main"]
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


async def diverge(a, b, **scope):
    """Changes on both sides, some of them to the same memories. Returns what must be live once they have met."""
    ids = {each["content"]: each["id"] for each in await b.export()}
    for each in a, b:
        await each.call("update", ids["edited"], content=f"edited on {each.home.name}")
        await each.save(f"new on {each.home.name}", **scope)
    await a.call("forget", [ids["purged text"]], purge=True)
    await b.call("forget", [ids["forgotten"]])
    await b.save("successor", supersedes=[ids["superseded"]], **scope)
    return ["edited on b", "new on a", "new on b", "successor"]


async def meet_twice(a, b, carry):
    for text in "edited", "purged text", "forgotten", "superseded":
        await a.save(text)
    await carry()
    await carry()
    live = await diverge(a, b)
    for _ in range(3):
        await carry()
    assert await a.live() == live
    assert await a.export() == await b.export()
    assert "edited on a" in json.dumps(await b.export())
    assert "purged text" not in text_in(a.folder) + text_in(b.folder)


async def test_two_clones_of_a_git_repository_never_conflict(machine, tmp_path):
    git(tmp_path, "init", "--bare", "origin.git")
    a, b = machine("a"), machine("b")
    for each in a, b:
        git(each.home, "clone", tmp_path / "origin.git", "clone")
        git(each.home / "clone", "commit", "--allow-empty", "-m", each.home.name)
        each.folder = each.home / "clone" / ".memory"
    git(a.folder.parent, "push", "origin", "main")

    async def carry():
        # Both commit before either pulls, so each pull is a true merge.
        for each in a, b:
            await each.sync()
            git(each.folder, "add", ".")
            git(each.folder, "commit", "--allow-empty", "-m", "Sync")
        for each in a, b, a:
            git(each.folder, "pull", "--no-rebase", "--no-edit", "--allow-unrelated-histories", "origin", "main")
            git(each.folder, "push", "origin", "main")

    await meet_twice(a, b, carry)
    await a.sync()
    assert git(a.folder, "status", "--porcelain") == ""


async def test_one_machines_branches_merge_without_a_conflict(machine):
    a, b = machine("a"), machine("b")
    git(a.folder.parent, "init", "repo")
    a.folder = b.folder = a.folder.parent / "repo" / ".memory"

    async def commit(text):
        await a.save(text)
        await a.sync()
        git(a.folder, "add", ".")
        git(a.folder, "commit", "-m", text)

    await commit("first")
    git(a.folder, "checkout", "-b", "feature")
    await commit("on the branch")
    git(a.folder, "checkout", "main")
    await commit("on main")
    git(a.folder, "merge", "--no-edit", "feature")
    assert (await b.sync())["problems"] == []
    assert await b.live() == ["first", "on main", "on the branch"]
    assert len((await b.call("status"))["sync"][0]["machines"]) == 2


async def test_rclone_between_two_folders(machine):
    rclone, a, b = program("rclone"), machine("a", apart=True), machine("b", apart=True)

    async def carry():
        await a.sync()
        await b.sync()
        for source, target in (a, b), (b, a):
            subprocess.run([rclone, "copy", "--update", source.folder, target.folder], check=True, capture_output=True)

    await meet_twice(a, b, carry)


def test_a_team_shares_its_project_through_its_repository_after_trust(tmp_path):
    repository = tmp_path / "work"
    git(repository, "init")
    git(repository, "remote", "add", "origin", "https://example.com/acme/api.git")
    Path("hanzo_config.json").write_text('{"sync": {".memory": {"scopes": ["project"]}}}')
    Path("guide.md").write_text("# Deploying\n\nDeploy from main.")
    cli("import", repository / "guide.md", "--scope", "project")
    cli("remember", "secret taste", "--scope", "global")
    assert "trust" in cli("sync", check=False).stderr
    assert "--scope" in cli("sync", ".memory", check=False).stderr
    assert "would sync your memories in project through the folder .memory" in cli("trust").stdout
    cli("sync")
    written = text_in(repository / ".memory")
    assert "Deploy from main" in written
    assert "secret" not in written
    assert str(tmp_path) not in written

    (tmp_path / "teammate").mkdir()
    teammate = {"env": {**os.environ, "HOME": str(tmp_path / "teammate")}}
    cli("sync", repository / ".memory", "--scope", "project", cwd=tmp_path, **teammate)
    assert "Deploy from main" in contents(cli_json("recall", "deploy", **teammate))[0]
    assert cli("status").stdout.count("last exchange") == 2

    Path("hanzo_config.json").write_text('{"sync": {".memory": {}}}')
    assert "trust" in cli("sync", check=False).stderr


async def test_a_running_server_syncs_once_it_is_configured(machine):
    other = machine("other")
    await other.save("from the other machine", scope="global")
    cli("sync", other.folder, "--auto")
    await other.sync()
    cli("remember", "from this machine")
    async with agent() as client, asyncio.timeout(60):
        while not (await other.sync())["received"]:
            await asyncio.sleep(0.2)
        assert "from the other machine" in contents(await client.call("recall"))
    assert "add --auto" in cli("sync", other.folder, "--scope", "x", check=False).stderr
    assert cli_json("sync", other.folder, "--scope", "x", "--auto")["folders"][0]["scopes"] == ["x"]
    cli("sync", other.folder, "--no-auto")
    assert cli_json("status")["sync"][0]["automatic"] is False
    shutil.rmtree(other.folder)
    assert "gone for good" in cli("status").stdout
    cli("sync", other.folder, "--no-auto")
    assert "sync" not in cli_json("status")


async def test_an_import_of_sync_files_passes_over_markers(machine):
    other = machine("other")
    await other.save("kept", scope="global")
    await other.call("forget", [purged := await other.save("mine too", scope="global")], purge=True)
    assert cli_json("remember", "mine too", "--scope", "global")["id"] == purged
    cli("import", await other.own_folder())
    assert sorted(contents(cli_json("recall"))) == ["kept", "mine too"]
