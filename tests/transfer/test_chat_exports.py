"""The exports of Claude.ai and ChatGPT, in the shapes in which they are downloaded."""

import json

import pytest

from hanzo_recall.transfer.importing import import_path
from tests.transfer.making import zipped
from tests.transfer.stored import SAMPLES, everything, live, sample, write

ROOT = "00000000-0000-4000-8000-000000000000"
CHATGPT = (SAMPLES / "chatgpt.json").read_bytes()
SAID = ["Why is my café loaf flat?", "The starter is too young."]


def memory_files(at="2026-05-01T10:00:00Z", **files):
    listed = [{"path": f"/areas/{name}.md", "content": text, "updated_at": at} for name, text in files.items()]
    return json.dumps({"account_uuid": "acc", "memory_files": listed})


@pytest.mark.parametrize("packed", [False, True])
async def test_claude_as_several_zips(service, packed):
    files = {
        "conversations-000.zip": zipped({"conversations.json": (SAMPLES / "claude.json").read_bytes()}),
        "memories-000.zip": zipped({"memories/acc.json": memory_files(bees="- Two hives")}),
        "light_metadata-000.zip": zipped({"users.json": '[{"uuid": "acc"}]'}),
        "manifest-0123abcd-1.json": "{}",
    }
    for name, content in files.items():
        write(f"export/{name}", content)
    report = await import_path(service, write("export.zip", zipped(files)) if packed else "export")
    assert (report["added"], report["failed"], report["notices"]) == (3, 0, [])
    note = (await live(service))["bees\n\n- Two hives"]
    assert (note["kind"], note["scope"], note["created_at"][:10]) == ("note", "global", "2026-05-01")
    assert (await import_path(service, SAMPLES / "claude.json"))["added"] == 0


async def test_memory_files_follow_a_later_export(service):
    await import_path(service, write("a/memories.json", memory_files(bees="# Hives\nTwo\n# Honey\nDark", hens="Six")))
    await service.forget([(await live(service))["bees > Honey\n\nDark"]["id"]])
    later = memory_files("2026-06-01T10:00:00Z", bees="# Hives\nThree\n# Honey\nDark")
    await import_path(service, write("b/memories.json", later))
    assert list(await live(service)) == ["bees > Hives\n\nThree"]


@pytest.mark.parametrize(
    ("parents", "leaf", "shown"),
    [
        ({"a": ROOT, "b": "a", "c": "a", "d": "c"}, None, "acd"),
        ({"a": ROOT, "b": "a", "c": "a", "d": "b"}, None, "abd"),
        ({"a": ROOT, "b": "a", "c": "a", "d": "c"}, "b", "ab"),
        ({"a": ROOT, "b": "a", "c": ROOT, "d": "c"}, None, "cd"),
        ({"a": ROOT, "b": "a", "c": "lost", "d": "c"}, None, "abcd"),
        ({"a": ROOT, "b": ROOT, "c": None}, None, "abc"),
    ],
)
async def test_claude_gives_the_branch_last_shown(service, parents, leaf, shown):
    messages = [
        {"uuid": key, "text": key, "sender": "human", "parent_message_uuid": parent, "created_at": f"2026-05-0{n}"}
        for n, (key, parent) in enumerate(parents.items(), 1)
    ]
    chat = {"uuid": "k", "chat_messages": messages, "current_leaf_message_uuid": leaf}
    await import_path(service, write("conversations.json", json.dumps([chat])))
    assert "".join(await live(service)) == shown


async def test_chatgpt_from_the_privacy_portal_gives_only_the_chats(service):
    chats = {"conversations-000.json": CHATGPT, "chat.html": "<title>ChatGPT Data Export</title>"}
    chats["model_comparisons.json"] = '[{"content": {}}]'
    files = {
        "User Online Activity/Conversations__x-chatgpt-0001.zip": zipped(chats),
        "User Online Activity/Files__x-files-0001.zip": zipped({"upload.md": "An upload"}),
        "Financial/Payments.csv": "card,amount\nvisa,20\n",
    }
    report = await import_path(service, write("export.zip", zipped(files)))
    assert (list(await live(service)), report["failed"], report["skipped"]) == (SAID, 0, 4)


@pytest.mark.parametrize(
    ("written", "clean"),
    [
        ("Rye \ue200cite\ue202turn0search1\ue202turn0news2\ue201. Oats", "Rye. Oats"),
        ("\ue203Rye rises.\ue204 \ue200filecite\ue202turn0file0\ue201\ue206", "Rye rises."),
        ('In \ue200entity\ue202["city","Lyon","France"]\ue201 too', "In Lyon too"),
        ("See \ue200url\ue202Mill\ue202https://example.com\ue201", "See [Mill](https://example.com)"),
        ('Loaves\n\ue200image_group\ue202{"query": ["rye loaf"]}\ue201', "Loaves"),
        ("Cut off \ue200cite\ue202turn0", "Cut off"),
        ("Rye【4:0†notes.txt】 and oats 【11†L1-L4】.", "Rye and oats."),
        ("【注意】 Smith† 【1】", "【注意】 Smith† 【1】"),
    ],
)
async def test_chatgpt_markers_are_taken_out(service, written, clean):
    await import_path(
        service, write("a.json", json.dumps(sample("chatgpt.json")).replace(SAID[1], json.dumps(written)[1:-1]))
    )
    assert list(await live(service)) == [SAID[0], clean]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"conversations.json": '[{"turns": []}]', "a.txt": "x"}, "no conversations in a known format"),
        ({"conversations-000.json": CHATGPT, "conversations-001.json": "<html>Expired"}, "no conversations"),
        ({"conversations-000.zip": zipped({"a": "b"})[:-9], "a.txt": "x"}, "Download it again"),
        ({"manifest-0123abcd-1.json": "{}"}, "Download the zips"),
        ({"User Online Activity/a.txt": "x", "Financial/a.csv": "a,b\n1,2"}, "none of its conversations"),
        ({"conversations.json": '[{"id": "c", "mapping": {}}]'}, "holds nothing to import"),
    ],
)
async def test_an_export_without_its_chats_fails(service, files, reason):
    [problem] = (await import_path(service, write("export.zip", zipped(files))))["problems"]
    assert reason in problem["reason"]


async def test_a_zip_of_notes_is_read_only_when_there_is_nothing_else(service):
    write("in/backup.zip", zipped({"a.txt": "Old"}))
    write("in/broken.zip", b"no zip")
    assert (await import_path(service, "in", dry_run=True))["added"] == 1
    report = await import_path(service, write("in/a.txt", "New").parent)
    assert (list(await live(service)), report["skipped"], report["failed"]) == (["New"], 2, 0)


async def test_zips_in_zips_share_one_limit_of_size_and_have_one_of_depth(service):
    large, deep = zipped({"a.bin": bytes(40 * 2**20)}), zipped({"conversations.json": CHATGPT})
    for _ in range(3):
        deep = zipped({"inner.zip": deep})
    report = await import_path(
        service, write("a.zip", zipped({"1.zip": large, "2.zip": large, "3.zip": deep, "a.txt": "x"}))
    )
    assert ["would unpack" in report["notices"][0], "inside 3 other zips" in report["notices"][1]] == [True, True]
    assert len(await everything(service)) == 1
