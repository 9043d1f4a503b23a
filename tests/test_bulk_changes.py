"""A command that erases, moves or exports many memories takes no more than it says."""

import os
import subprocess
from pathlib import Path

import pytest

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.exporting import export_lines
from tests.harness import COMMAND, contents
from tests.test_cli import data, run
from tests.test_projects import git, repository

BLANKS = ["", " ", "[]", '[""]']


def everything():
    return sorted(contents(data("recall", "--scope", "*")))


def test_purging_the_project_outside_a_repository_leaves_global_alone(home, monkeypatch):
    run("remember", "everywhere", "--scope", "global")
    run("remember", "only here")
    assert data("forget", "--scope", "project", "--purge") == {"count": 1}
    monkeypatch.chdir(home)
    assert "is the home folder" in run("forget", "--scope", "project", "--purge", code=1)
    assert everything() == ["everywhere"]


def test_a_submodule_neither_purges_nor_exports_its_parent(monkeypatch):
    repository("lib")
    repository("app")
    git("-C", "app", "submodule", "add", "../lib")
    for folder in "app", "lib":
        monkeypatch.chdir(folder)
        run("remember", f"of {folder}")
    assert "of app" not in run("export", "--scope", "project")
    assert data("forget", "--scope", "project", "--purge") == {"count": 1}
    assert contents(data("recall")) == ["of app"]


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("answer", "left"), [(b"\n", ["one", "two"]), (b"y\n", [])])
def test_in_a_terminal_a_bulk_purge_shows_its_count_and_asks(answer, left):
    run("remember", "one", "--scope", "w")
    run("remember", "two", "--scope", "w")
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer)
    command = [*COMMAND, "forget", "--scope", "w", "--purge"]
    done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=60, check=False)
    os.close(keyboard)
    os.close(terminal)
    assert "Would erase 2 memories" in done.stderr
    assert everything() == left


def test_a_dry_run_counts_by_scope():
    run("remember", "one", "--scope", "team/a")
    run("remember", "two", "--scope", "team/b")
    assert data("forget", "--scope", "team/*", "--dry-run") == {"count": 2, "scopes": {"team/a": 1, "team/b": 1}}
    assert everything() == ["one", "two"]


@pytest.mark.parametrize("command", [["forget", "--purge"], ["export"]])
def test_a_blank_filter_is_refused_by_commands(command):
    run("remember", "kept", "--scope", "w", "--tags", "a")
    filters = [["--scope", "w", "--tags", blank] for blank in (*BLANKS, ",", "a,")]
    filters += [["--scope", blank] for blank in BLANKS]
    filters += [["--scope", "w", "--tags", "a", "--tags", ""], ["--scope", "w", "--scope", ""]]
    for each in filters:
        assert "kept" not in run(*command, *each, code=1), each
    assert everything() == ["kept"]


def test_a_blank_argument_never_selects_the_default():
    Path("notes.txt").write_text("kept")
    run("import", "notes.txt")
    for arguments in ["import", "--undo", ""], ["export", ""], ["--config", "", "forget", "--scope", "*", "--purge"]:
        assert "is empty" in run(*arguments, code=2)
    run("forget", "", "--scope", "*", "--purge", code=1)
    assert everything() == ["kept"]


@pytest.mark.parametrize("blank", [*BLANKS, [], [" "], ("a", "")])
async def test_a_blank_filter_is_refused_in_python(service, blank):
    await service.remember("kept", scope="w", tags="a")
    for filters in {"scope": "w", "tags": blank}, {"scope": blank}:
        with pytest.raises(InvalidInput):
            await service.clear(**filters, purge=True)
        with pytest.raises(InvalidInput):
            await anext(export_lines(service, **filters))
    assert contents(await service.recall(scope="w")) == ["kept"]


def test_repeated_lists_are_joined():
    a, b, c = (data("remember", text, "--tags", "a,b", "--tags", "c")["id"] for text in "abc")
    assert data("get", a)["tags"] == ["a", "b", "c"]
    assert len(contents(data("recall", "--tags", "a, b", "--tags", '["c"]'))) == 3
    new = data("remember", "new", "--supersedes", f"{a},{b}", "--supersedes", c)["id"]
    assert everything() == ["new"]
    assert data("restore", f"{a},{b}", c) == {"count": 3}
    links = data("update", new, "--links", f"{a},{b}", "--links", f'{{"id": "{c}", "type": "fixes"}}')["links"]
    assert {link["id"]: link["type"] for link in links} == {a: "related", b: "related", c: "fixes"}
    assert data("forget", f"{a},{b}", c) == {"count": 3}


def test_status_and_doctor_say_which_project_and_why(home, monkeypatch):
    repository("app", "team/app")
    for folder, words in ("app", "project/example.com/team/app, because"), (home, "is the home folder"):
        monkeypatch.chdir(folder)
        assert words in run("status")
        assert words in run("doctor")
    (home / ".hanzo" / "memory.db").write_text("junk" * 99)
    assert "is the home folder" in run("doctor", code=1)
