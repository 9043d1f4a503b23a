"""Files that another program has open, and Windows' paths."""

import json
import os
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from hanzo_recall import atomic
from hanzo_recall.atomic import read_json_object
from hanzo_recall.cli.main import cli
from hanzo_recall.clients import state
from hanzo_recall.model import checkouts
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.paths import sqlite_uri
from hanzo_recall.model.project import scope_of_folder


def run(*arguments, code=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.fixture
def held_open(monkeypatch):
    """Keeps a file open until the product has met that and paused."""

    @contextmanager
    def hold(file):
        with file.open("rb") as reader:
            monkeypatch.setattr(atomic, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: reader.close()))
            yield
            assert reader.closed
        monkeypatch.setattr(atomic, "time", time)

    return hold


def test_our_files_are_replaced_once_their_reader_leaves(home, held_open):
    config = home / ".hanzo" / "hanzo_config.json"
    with held_open(config):
        run("enable", "sqlite", "--set", f"path={home / 'other.db'}")
    assert json.loads(config.read_bytes())["backend_configs"]["sqlite"]["path"] == str(home / "other.db")

    (settings := home / ".claude.json").write_text("{}")
    with held_open(settings):
        run("connect", "claude-code")
    assert "hanzo-recall" in json.loads(settings.read_bytes())["mcpServers"]

    state.save(position := state.session_file("codex", "s", "position"), {"offset": 1})
    with held_open(position):
        state.save(position, {"offset": 2})
    assert read_json_object(position) == {"offset": 2}

    run("remember", "in the first project")
    Path("../second").mkdir()
    with held_open(checkouts.location()):
        scope_of_folder(str(Path("../second").resolve()))
    assert "second" in checkouts.location().read_text()


def test_a_file_that_stays_open_is_reported_and_no_draft_is_left(home, monkeypatch):
    monkeypatch.setattr(atomic, "_IN_USE_SECONDS", 0.05)
    (settings := home / ".claude.json").write_text("{}")
    with settings.open("rb"):
        assert "cannot be changed" in run("connect", "claude-code", code=1)
    assert [file.read_text() for file in home.glob("*.claude.json*")] == ["{}"]


def test_notes_are_imported_tidied_and_synced_to_another_home(home, monkeypatch):
    # Wine 8 gives the time of the last change as that of creation, so it stands for a file system without the latter.
    monkeypatch.setattr(checkouts, "_birth_time", lambda *_: None)
    (note := Path("My Notes", "größe", "plan.md")).parent.mkdir(parents=True)
    note.write_text("# Plan\n\nShip on Monday\n", "utf-8-sig", newline="\r\n")
    Path("My Notes", ".gitignore").write_text("größe/private.md\n", "utf-8")
    note.with_name("private.md").write_text("Ship nothing")
    run("import", "My Notes", "--scope", "global")
    note.write_text("# Plan\n\nShip on Friday\n")
    run("import", "MY NOTES\\", "--scope", "global")
    assert json.loads(run("tidy", "--json"))["findings"] == []
    (shared := Path("One Drive")).mkdir()
    for _ in range(2):
        run("sync", shared)
    assert len(list(shared.glob("*/*.jsonl"))) == 1
    (other := home.with_name("other")).mkdir()
    monkeypatch.setenv("USERPROFILE", str(other))
    run("sync", shared)
    [memory] = json.loads(run("recall", "ship", "--json"))["memories"]
    assert "Friday" in memory["content"]


def test_a_folder_is_one_project_however_it_is_spelt():
    (folder := Path("My App").resolve()).mkdir()
    spellings = str(folder), str(folder).lower(), str(folder).upper(), folder.as_posix(), f"{folder}\\"
    assert len({scope_of_folder(each) for each in spellings}) == 1


def test_a_server_started_among_programs_has_no_project(home):
    (app := home / "LOCALAPPDATA" / "AnthropicClaude" / "app-1.0").mkdir(parents=True)
    for folder in Path(os.environ["SYSTEMROOT"], "System32"), Path(os.environ["PROGRAMFILES"]), app:
        assert Caller.working_in(folder).writing(None) == "global"


@pytest.mark.parametrize("written", [lambda path: str(path).replace("\\", "\\\\"), lambda path: f"file:///{path}"])
def test_a_local_clone_shares_its_origins_project(written):
    for name, origin in ("app", "git@example.com:team/app.git"), ("clone", written(Path("app").resolve())):
        (git := Path(name, ".git")).mkdir(parents=True)
        (git / "HEAD").write_text("ref: refs/heads/main\n")
        (git / "config").write_text(f'[remote "origin"]\n\turl = {origin}\n')
    assert Caller.working_in(Path("clone")).writing(None) == "project/example.com/team/app"


def test_a_file_on_a_share_has_a_uri_without_a_host():
    assert sqlite_uri(Path(r"\\nas\backups\my memory.db")) == "file:////nas/backups/my%20memory.db"
