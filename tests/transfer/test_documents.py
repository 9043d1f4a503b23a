import json
from pathlib import Path

import pytest

from hanzo_recall.transfer.importing import import_path, undo_import
from hanzo_recall.transfer.splitting import PART_CHARS
from tests.harness import contents
from tests.transfer.stored import SAMPLES, everything, exported, live, sample, write


async def bring(service, *paragraphs, **options):
    return await import_path(service, write("notes.txt", "\n\n".join(paragraphs)), **options)


async def test_a_changed_document_replaces_its_old_parts_and_each_step_can_be_undone(service):
    states, ids = [], {}
    for version in "ABC", "XACD", "CBA", "A":
        states.append(await exported(service))
        rehearsal, report = await bring(service, *version, dry_run=True), await bring(service, *version)
        assert [rehearsal[n] for n in ("added", "replaced")] == [report[n] for n in ("added", "replaced")]
        parts = await live(service)
        assert [(text, part["position"]) for text, part in parts.items()] == [(t, n) for n, t in enumerate(version)]
        assert all(ids.setdefault(text, part["id"]) == part["id"] for text, part in parts.items())
    assert report["replaced"] == 2
    for state in reversed(states):
        await undo_import(service)
        assert await exported(service) == state


async def test_a_part_that_a_person_rewrote_outlives_its_paragraph(service):
    await bring(service, "A", "B")
    await service.update((await live(service))["B"]["id"], content="Mine")
    await bring(service, "A")
    assert list(await live(service)) == ["A", "Mine"]


async def test_a_deleted_document_is_no_longer_recalled(service):
    write("vault/ferns.md", "The quillwort grows under water.")
    write("vault/moss.md", "Moss likes shade.")
    chat = write("vault/chat.jsonl", (SAMPLES / "transcript.jsonl").read_bytes())
    await import_path(service, "vault")
    assert len(contents(await service.recall("quillwort"))) == 1
    Path("vault/ferns.md").unlink()
    chat.unlink()
    assert (await import_path(service, "vault"))["replaced"] == 1
    assert contents(await service.recall("quillwort")) == []
    assert any("The lock file is stale." in text for text in await live(service))
    await undo_import(service, "vault")
    assert await everything(service) == []


async def test_an_unreadable_document_keeps_its_parts(service):
    await bring(service, "Café")
    report = await import_path(service, write("notes.txt", "Café".encode("cp1252")))
    assert "Save it as UTF-8" in report["problems"][0]["reason"]
    assert list(await live(service)) == ["Café"]


async def test_one_document_in_two_scopes_is_two_documents(service):
    await bring(service, "A", scope="one")
    await bring(service, "B", scope="two")
    assert set(await live(service)) == {"A", "B"}


async def test_new_front_matter_reaches_unchanged_parts(service):
    for tag in "draft", "final", "draft":
        await import_path(service, write("a.md", f"---\ntags: [{tag}]\n---\n# Title\nText"))
        assert [memory["tags"] for memory in await everything(service)] == [[tag]]


async def test_notes_are_linked_by_name_also_when_one_is_imported_alone(service):
    write("vault/coffee.md", (SAMPLES / "coffee.md").read_bytes())
    write("vault/sweets/dark.md", "---\ntitle: Chocolate\n---\nBitter. See [the leaf](../Tea.md).")
    write("vault/Tea.md", "Green.")
    for path in "vault", "vault/coffee.md":
        await import_path(service, path)
        parts = await live(service)
        texts = {part["id"]: text.split()[0] for text, part in parts.items()}
        links = {(texts[p["id"]], k["type"], texts[k["id"]]) for p in parts.values() for k in p.get("links", ())}
        assert links == {
            ("Coffee", "related", "Tea"),
            ("Coffee", "pairs_with", "Chocolate"),
            ("Chocolate", "related", "Tea"),
        }


async def test_a_later_claude_export_replaces_its_memories(service):
    await import_path(service, SAMPLES / "memories.json")
    later = json.dumps(sample("memories.json")).replace("Keeps bees", "Keeps hens")
    await import_path(service, write("later/memories.json", later))
    assert contents(await service.recall("keeps bees or hens"))[0] == "**Home**\nKeeps hens."
    assert "**Home**\nKeeps bees." not in await live(service)


@pytest.mark.parametrize("name", ["long.md", "long.txt"])
async def test_a_long_document_is_cut_and_loses_no_word(service, name):
    words = [f"w{n}" for n in range(30_000)]
    await import_path(service, write(name, " ".join(words)))
    parts = [text.removeprefix("long\n\n") for text in await live(service)]
    assert " ".join(parts).split() == words
    assert max(map(len, parts)) <= PART_CHARS


async def test_a_copy_adds_nothing_and_a_moved_document_is_followed(service):
    await import_path(service, write("old/notes.txt", "A\n\nB").parent)
    before = await exported(service)
    await import_path(service, write("new/notes.txt", "A\n\nB").parent)
    assert await exported(service) == before
    Path("old/notes.txt").unlink()
    assert (await import_path(service, "new"))["added"] == 0
    await import_path(service, write("new/notes.txt", "C\n\nA"))
    parts = await live(service)
    assert list(parts) == ["C", "A"]
    assert {name for p in parts.values() for name in (p["thread"], p["source"]["file"])} == {
        str(Path("new/notes.txt").resolve())
    }
    for _ in range(2):
        await undo_import(service)
    assert await exported(service) == before


async def test_a_part_that_two_documents_share_lives_while_either_has_it(service):
    for folder in "ab":
        write(f"in/{folder}/notes.txt", f"{folder}\n\nShared")
    await import_path(service, "in")
    assert (await import_path(service, "in"))["id"] is None
    write("in/a/notes.txt", "a")
    await import_path(service, "in")
    assert set(await live(service)) == {"a", "b", "Shared"}
    write("in/b/notes.txt", "b")
    await import_path(service, "in")
    assert set(await live(service)) == {"a", "b"}


async def test_a_document_that_was_moved_and_changed_loses_the_parts_that_it_dropped(service):
    await import_path(service, write("old/notes.txt", "A\n\nB\n\nC"))
    Path("old/notes.txt").unlink()
    assert (await import_path(service, write("new/notes.txt", "A\n\nB\n\nD")))["replaced"] == 1
    assert set(await live(service)) == {"A", "B", "D"}


async def test_a_renamed_folder_is_followed(service):
    for name in "ABCD":
        write(f"old/{name}.txt", name)
    await import_path(service, "old")
    before = await live(service)
    Path("old").rename("new")
    Path("new/C.txt").unlink()
    write("new/D.txt", "Edited")
    await import_path(service, "new")
    assert set(await live(service)) == {"A", "B", "Edited"}
    await undo_import(service)
    assert set(await live(service)) == set(before)


async def test_one_shared_paragraph_does_not_make_a_document_the_successor_of_another(service):
    await import_path(service, write("old/README.txt", "A\n\nB\n\nLicence").parent)
    Path("old").rename("elsewhere")
    await import_path(service, write("new/README.txt", "C\n\nLicence").parent)
    assert set(await live(service)) == {"A", "B", "C", "Licence"}
