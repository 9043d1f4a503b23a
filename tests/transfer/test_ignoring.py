import random
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.importing import import_path
from hanzo_recall.transfer.sources import Listing
from tests.harness import cli
from tests.transfer.stored import live, write


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def repository():
    git("init", "-q")
    write(".gitignore", "\ufeff*.local.txt\r\n!keep.local.txt\r\nbuild/\r\n/docs/drafts\r\n!\r\n[z-a]\r\n")
    write(".git/info/exclude", "mine.txt\n")
    write("docs/.gitignore", "generated.txt\n!team.local.txt\n")
    kept = ["a.txt", "generated.txt", "keep.local.txt", "docs/b.txt", "docs/team.local.txt"]
    ignored = ["x.local.txt", "build/c.txt", "build/d/keep.local.txt"]
    for name in [*kept, *ignored, "docs/mine.txt", "docs/generated.txt", "docs/drafts/e.txt", "docs/y.local.txt"]:
        write(name, name)
    return kept


async def test_what_git_ignores_is_left_out_and_counted(service, repository):
    assert (await import_path(service, "."))["ignored"] == 7
    assert set(await live(service)) == set(repository)


async def test_a_subfolder_follows_the_rules_above_it(service, repository):
    assert (await import_path(service, "docs"))["ignored"] == 4
    assert set(await live(service)) == {"docs/b.txt", "docs/team.local.txt"}


async def test_the_users_own_rules_apply(service, repository, home):
    (home / ".gitconfig").write_text("[core]\n\texcludesFile = ~/.gitignore_global\n")
    (home / ".gitignore_global").write_text("b.txt\n")
    await import_path(service, "docs")
    assert set(await live(service)) == {"docs/team.local.txt"}


async def test_an_ignored_file_or_folder_is_imported_when_it_is_named(service, repository):
    for path in "build/d", "x.local.txt":
        assert (await import_path(service, path))["ignored"] == 0
    assert set(await live(service)) == {"build/d/keep.local.txt", "x.local.txt"}


async def test_a_file_that_is_ignored_later_is_no_longer_recalled(service):
    write("notes/a.txt", "Public")
    write("notes/b.txt", "Private")
    await import_path(service, "notes")
    write("notes/.gitignore", "b.txt")
    await import_path(service, "notes")
    assert list(await live(service)) == ["Public"]
    write("notes/.gitignore", "*")
    report = await import_path(service, "notes")
    assert (report["replaced"], report["ignored"], await live(service)) == (1, 2, {})
    await import_path(service, "notes", gitignore=False)
    assert set(await live(service)) == {"Public", "Private"}


async def test_a_new_folder_with_only_ignored_files_names_the_option(service):
    write("notes/a.txt", "Private")
    write("notes/.gitignore", "*")
    with pytest.raises(InvalidInput, match="--no-gitignore"):
        await import_path(service, "notes")


def test_the_command_counts_them_and_can_take_them_in(repository):
    assert "Files that git ignores, left out: 7" in cli("import", ".").stdout
    assert "Imported 7 memories" in cli("import", ".", "--no-gitignore").stdout


def test_random_rules_leave_out_what_git_does():
    git("init", "-q")
    folders = ["", "a/", "b/", "a/a/", "a/b/", "a/b/a/"]
    for folder in folders:
        for name in "x.md", "y.txt":
            write(folder + name, "text")
    patterns = ["*", "*/", "a", "a/", "/a", "b/", "a/*", "a/**", "a/b", "**/a", "a/**/x.md", "*.md", "/x.md", "?.txt"]
    chance = random.Random(1)
    for _ in range(150):
        files = [".git/info/exclude", ".gitignore", "a/.gitignore"]
        rules = [[chance.choice(["", "!"]) + p for p in chance.sample(patterns, chance.randrange(4))] for _ in files]
        for file, lines in zip(files, rules, strict=True):
            write(file, "\n".join(lines))
        expected = {name for name in git("ls-files", "-o", "--exclude-standard").split() if ".gitignore" not in name}
        listing = Listing((), pytest.fail, gitignore=True)
        found = {source.path.relative_to(Path.cwd()).as_posix() for source in listing.sources(Path(), ExitStack())}
        assert (found, listing.ignored) == (expected, 12 - len(expected)), rules
