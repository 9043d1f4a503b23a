"""The store follows a folder of notes that is renamed, edited or emptied."""

import shutil
from pathlib import Path

import pytest

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.importing import import_path, undo_import
from tests.test_projects import caller, git, repository
from tests.transfer.stored import live, write

OLD, NEW = "The staging database listens on port 5433", "The staging database listens on port 6543"


@pytest.mark.parametrize("imported", ["{}", "{}/ops/ports.txt"])
async def test_a_folder_whose_only_note_was_edited_is_followed_to_its_new_name(service, imported):
    write("old/ops/ports.txt", OLD)
    await import_path(service, imported.format("old"))
    Path("old").rename("new")
    write("new/ops/ports.txt", NEW)
    await import_path(service, imported.format("new"))
    assert list(await live(service)) == [NEW]
    await undo_import(service)
    assert list(await live(service)) == [OLD]


async def test_a_renamed_folder_is_followed_when_most_parts_changed(service):
    write("old/short.txt", "Kept")
    await import_path(service, write("old/long.txt", "One\n\nTwo\n\nThree").parent)
    Path("old").rename("new")
    await import_path(service, write("new/long.txt", "Rewritten").parent)
    assert set(await live(service)) == {"Kept", "Rewritten"}


async def test_a_folder_that_is_still_there_or_that_only_shares_a_file_name_is_left_alone(service):
    await import_path(service, write("a/ports.txt", OLD).parent)
    await import_path(service, write("b/ports.txt", NEW).parent)
    shutil.rmtree("a")
    await import_path(service, write("c/ports.txt", "Lisbon and Porto have harbours").parent)
    assert len(await live(service)) == 3


@pytest.mark.parametrize("left", [None, "photo.png"])
async def test_an_emptied_folder_retires_its_notes_until_they_are_back(service, left):
    note = write("in/a.txt", OLD)
    await import_path(service, "in")
    note.rename(f"in/{left}") if left else note.unlink()
    assert (await import_path(service, "in"))["replaced"] == 1
    assert not await live(service)
    assert "holds nothing to import" in (await import_path(service, "in"))["notices"][0]
    await import_path(service, write(note, OLD).parent)
    assert list(await live(service)) == [OLD]


async def test_an_empty_folder_that_was_never_imported_is_refused(service):
    Path("in").mkdir()
    with pytest.raises(InvalidInput, match="holds nothing"):
        await import_path(service, "in")


@pytest.mark.parametrize(("first", "then"), [("in/sub", "in"), ("in", "in/sub"), ("in/sub/a.txt", "in")])
async def test_a_deleted_note_goes_however_it_came_in(service, first, then):
    write("in/top.txt", "Top")
    write("in/sub/b.txt", "Kept")
    note = write("in/sub/a.txt", "Deleted")
    await import_path(service, first)
    note.unlink()
    await import_path(service, then)
    assert set(await live(service)) == {"Top", "Kept"}


async def test_a_repository_that_changes_its_folder_and_its_origin_at_once_is_followed(service):
    repository("app", "old/app")
    write("app/docs/a.txt", "Kept")
    await import_path(service.acting_as(caller("app")), write("app/docs/ports.txt", OLD).parent)
    Path("app").rename("shop")
    git("-C", "shop", "remote", "set-url", "origin", "git@example.com:new/shop.git")
    write("shop/docs/ports.txt", NEW)
    for added in 1, 0:
        assert (await import_path(service.acting_as(caller("shop")), "shop/docs"))["added"] == added
    assert set(await live(service)) == {"Kept", NEW}
