import json
import shutil
import zipfile
from pathlib import Path

import pytest

from hanzo_recall.errors import InvalidInput, NotFound
from hanzo_recall.model import limits
from hanzo_recall.transfer import importing
from hanzo_recall.transfer.importing import import_path, list_imports, undo_import
from hanzo_recall.writing.adding import Draft, add
from tests.harness import contents
from tests.transfer.stored import SAMPLES, everything, exported, lines, live, sample, write

NAMES = sorted(file.name for file in SAMPLES.iterdir())


@pytest.mark.parametrize("name", NAMES)
async def test_a_sample_is_rehearsed_imported_once_and_undone(service, name):
    rehearsal = await import_path(service, SAMPLES / name, dry_run=True)
    assert (await exported(service), await list_imports(service)) == ("", [])
    report = await import_path(service, SAMPLES / name)
    assert report == {**rehearsal, "dry_run": False, "id": report["id"]}
    assert report["added"] == len(await everything(service)) > 0 == report["failed"]
    assert await service.recall("cafe", scope="*") != {"memories": []}

    before = await exported(service)
    again = await import_path(service, SAMPLES / name)
    assert (again["added"], again["unchanged"], again["id"]) == (0, report["added"], None)
    assert await exported(service) == before

    assert (await undo_import(service))["removed"] == report["added"]
    assert await exported(service) == ""
    assert (await import_path(service, SAMPLES / name))["added"] == report["added"]


@pytest.mark.parametrize("name", NAMES)
async def test_importing_again_respects_what_was_forgotten_or_edited(service, name):
    await import_path(service, SAMPLES / name)
    first, *rest = (await live(service)).values()
    await service.forget([first["id"]])
    # The sample transcript is one turn, and so one memory.
    if rest:
        await service.update(rest.pop(0)["id"], content="In my own words", scope="moved")
    for memory in rest:
        await service.update(memory["id"], tags=[], metadata={}, pinned=False, links=[])
    before = await exported(service)
    await import_path(service, SAMPLES / name)
    assert await exported(service) == before


async def test_the_same_text_through_save_batch_and_import_is_one_note(service):
    saved = await service.remember("One note", tags=["a"])
    await add(await service.store(), [Draft({"content": "One note", "scope": "global"})] * 2)
    before = await exported(service)
    report = await import_path(service, write("a.jsonl", lines({"content": "One note", "tags": "b"})))
    [memory] = await everything(service)
    assert (memory["id"], memory["tags"], report["added"], report["updated"]) == (saved["id"], ["a", "b"], 0, 1)
    await undo_import(service)
    assert await exported(service) == before


async def test_repeats_that_disagree_settle_after_one_import(service, monkeypatch):
    monkeypatch.setattr(importing, "_BATCH", 2)
    write("a.jsonl", lines(*({"content": "Same", "metadata": {"n": n}, "tags": [str(n)]} for n in range(5))))
    assert (await import_path(service, "a.jsonl", dry_run=True))["added"] == 1
    await import_path(service, "a.jsonl")
    [memory] = await everything(service)
    assert (memory["tags"], memory["metadata"]) == (list("01234"), {"n": 4})
    await import_path(service, "a.jsonl")
    assert await everything(service) == [memory]
    await undo_import(service)
    assert await everything(service) == []


async def test_a_newer_export_adds_only_the_new_chat(service):
    chats = [{**sample("chatgpt.json")[0], "id": f"c{n}"} for n in range(4)]
    await import_path(service, write("old.json", json.dumps(chats[:3])))
    assert (await import_path(service, write("new.json", json.dumps(chats[::-1]))))["added"] == 2
    assert len({memory["thread"] for memory in await everything(service)}) == 4


async def test_a_record_that_changed_at_its_source_becomes_a_new_version(service):
    await import_path(service, SAMPLES / "mem0.json")
    before, data = await exported(service), sample("mem0.json")
    data["results"][0] |= {"memory": "Likes black tea", "updated_at": "2026-09-01T00:00:00Z"}
    report = await import_path(service, write("later.json", json.dumps(data)))
    assert (report["added"], report["updated"]) == (0, 1)
    assert (await live(service))["Likes black tea"]["history"][0]["content"] == "Likes the café's green tea"
    await undo_import(service)
    assert await exported(service) == before


async def test_broken_lines_are_reported_and_the_rest_comes_in(service):
    broken = {
        b"{not json": "not valid JSON",
        b'{"content": "caf\xe9"}': "UTF-8",
        b"[1]": "JSON object",
        b'{"tags": []}': "content: is required",
        b'{"content": " "}': "is empty",
        b'{"content": 5}': "content: should be",
        b'{"content": "x", "created_at": "soon"}': "ISO 8601",
        b'{"content": "x", "metadata": [1]}': "JSON object",
        b'{"content": "x", "metadata": {"a": NaN}}': "only JSON values",
        b'{"content": "x", "scope": "*"}': "many scopes",
        b'{"content": "%s"}' % (b"x" * (limits.CONTENT_CHARS + 1)): "over 100,000",
        b"[" * 100_000: "recursion limit",
    }
    report = await import_path(service, write("a.jsonl", b"\n".join([*broken, b"", b'{"content": "Half \\ud83d"}'])))
    assert [problem["place"] for problem in report["problems"]] == [f"line {n + 1}" for n in range(len(broken))]
    for problem, expected in zip(report["problems"], broken.values(), strict=True):
        assert expected in problem["reason"]
    assert list(await live(service)) == ["Half \ufffd"]


async def test_a_repeat_past_a_limit_costs_only_its_own_line(service):
    records = [{"content": "Same", "tags": [f"{n}-{m}" for m in range(60)]} for n in range(2)]
    report = await import_path(service, write("a.jsonl", lines(*records, {"content": "Other"})))
    assert (report["added"], [problem["place"] for problem in report["problems"]]) == (2, ["line 2"])


async def test_other_programs_ids_and_fields_are_kept_as_metadata(service):
    for name in "ab":
        await import_path(service, write(f"{name}.jsonl", lines({"id": "1", "content": name, "source": "web"})))
    assert [memory["metadata"] for memory in await everything(service)] == [{"id": "1", "source": "web"}] * 2


async def test_users_never_share_a_scope(service):
    report = await import_path(service, SAMPLES / "mem0.json", scope="team")
    assert report["scopes"] == {"team": 1, "team/user/u1": 1, "team/user/u2": 1}
    report = await import_path(service, SAMPLES / "mem0.json", user="u1")
    assert (report["scopes"], report["elsewhere"]) == ({"global": 2, "user/u2": 1}, ["user/u2"])
    assert contents(await service.recall("tea or walnuts")) == ["Likes the café's green tea"]


async def test_undo_keeps_what_was_there_before_and_what_was_edited_since(service):
    await service.remember("Market day is Saturday")
    report = await import_path(service, SAMPLES / "lines.jsonl")
    await import_path(service, SAMPLES / "mem0.json", scope="later")
    await service.update((await live(service))["The bridge is closed"]["id"], content="The bridge is open")
    undone = await undo_import(service, report["id"])
    assert (undone["removed"], undone["kept"]) == (1, 1)
    await undo_import(service, str(SAMPLES / "mem0.json"))
    assert set(await live(service)) == {"Market day is Saturday", "The bridge is open"}
    with pytest.raises(NotFound, match="no import"):
        await undo_import(service)


async def test_an_interrupted_import_can_be_undone(service, monkeypatch):
    def interrupt(done, total):
        raise TimeoutError

    monkeypatch.setattr(importing, "_BATCH", 2)
    with pytest.raises(TimeoutError):
        await import_path(service, SAMPLES / "lines.jsonl", progress=interrupt)
    assert (await undo_import(service))["removed"] == 2


async def test_a_zip_and_a_folder_give_the_same_and_stay_as_they_were(service):
    shutil.copytree(SAMPLES, "in")
    write("in/photo.png", b"\x89PNG")
    write("in/Thumbs.db", b"no database" * 99)
    write("in/.git/notes.md", "Hidden")
    write("in/message_feedback.json", '[{"content": "{}"}]')
    Path("in/link.txt").symlink_to(write("private.txt", "Private").absolute())
    files = {file: file.read_bytes() for file in Path("in").rglob("*") if file.is_file()}
    from_folder = await import_path(service, "in", scope="a")
    assert {file: file.read_bytes() for file in Path("in").rglob("*") if file.is_file()} == files
    assert (sum(from_folder["formats"].values()), from_folder["skipped"], from_folder["failed"]) == (len(NAMES), 3, 0)
    Path("in/link.txt").unlink()
    from_zip = await import_path(service, shutil.make_archive("packed", "zip", "in"), scope="b")
    assert (from_zip["formats"], from_zip["added"]) == (from_folder["formats"], from_folder["added"])
    assert not {"Private", "Hidden"} & set(await live(service))


async def test_a_zip_bomb_is_refused(service):
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", bytes(65 * 2**20))
    with pytest.raises(InvalidInput, match="would unpack to 65 MB"):
        await import_path(service, "bomb.zip")


@pytest.mark.parametrize(
    ("name", "content", "options", "expected"),
    [
        ("absent.jsonl", None, {}, "No such file"),
        ("a.zip", b"no zip", {}, "not a zip file"),
        ("a.bin", b"\0\1", {}, "nothing in a known format"),
        ("a.json", b'{"name": "a package"}', {}, "nothing in a known format"),
        ("a.txt", b"x", {"format": "doc"}, "valid ones are .*markdown"),
        ("a.txt", b"x", {"scope": "team/*"}, "many scopes"),
    ],
)
async def test_what_cannot_be_imported_says_why(service, name, content, options, expected):
    if content:
        write(name, content)
    with pytest.raises(InvalidInput, match=expected):
        await import_path(service, name, **options)


async def test_a_line_supersedes_as_remember_does_and_that_can_be_undone(service):
    old = (await service.remember("The plan is Basic"))["id"]
    before = await exported(service)
    records = {"content": "The plan is Pro", "supersedes": [old]}, {"content": "A plan", "supersedes": ["nope"]}
    file = write("plans.jsonl", lines(*records))
    rehearsal = await import_path(service, file, dry_run=True)
    report = await import_path(service, file)
    assert report == {**rehearsal, "dry_run": False, "id": report["id"]}
    assert (report["added"], report["replaced"], report["failed"]) == (1, 1, 1)
    assert "id nope" in report["problems"][0]["reason"]
    assert contents(await service.recall("plan")) == ["The plan is Pro"]
    await undo_import(service)
    assert await exported(service) == before

    await import_path(service, file)
    await service.restore([old])
    assert (await import_path(service, file))["replaced"] == 0
