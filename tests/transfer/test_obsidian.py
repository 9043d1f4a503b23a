import json

import pytest

from hanzo_recall.transfer.drafting import id_of
from hanzo_recall.transfer.importing import import_path, undo_import
from tests.harness import contents
from tests.transfer.stored import everything, exported, live, write

KYOTO = '---\nloc:\n  - "[[Japan]]"\nup: [[Cities]]\nseason: autumn\nseen: true\n---\n## Trips\nTwice.\n## Food\nTofu.'
FIRST = "Kyoto > Trips\n\nTwice.\n\nloc: Japan\nup: Cities\nseason: autumn"


async def links(service):
    memories = await everything(service)
    files = {m["id"]: m["source"]["file"].partition("vault/")[2] for m in memories}
    return {(files[m["id"]], link["type"], files[link["id"]]) for m in memories for link in m.get("links", ())}


async def test_a_note_is_found_by_its_name_and_its_values_and_is_linked(service):
    for name, text in {"Kyoto": KYOTO, "Japan": "Islands.", "Cities": "Large places."}.items():
        write(f"vault/{name}.md", text)
    await import_path(service, "vault")
    assert contents(await service.recall("kyoto food"))[0] == "Kyoto > Food\n\nTofu."
    assert contents(await service.recall("autumn"))[0] == FIRST
    assert await links(service) == {("Kyoto.md", "loc", "Japan.md"), ("Kyoto.md", "up", "Cities.md")}


@pytest.mark.parametrize(
    ("name", "text", "content"),
    [
        ("getting-started", "# Getting started\nRun it.", "Getting started\n\nRun it."),
        ("README", "# Kiln\nRun it.", "Kiln\n\nRun it."),
        ("京都", "# 旅行\n二回", "京都 > 旅行\n\n二回"),
        ("Kyoto", "---\ntitle: Old capital\nAliases: [Miyako]\n---", "Old capital\n\naliases: Miyako\nfile: Kyoto"),
        ("rule_1", "---\nname: Pushing\ntype: feedback\n---\nAsk first.", "Pushing\n\nAsk first."),
    ],
)
async def test_a_name_is_added_where_it_says_something_new(service, name, text, content):
    await import_path(service, write(f"{name}.md", text))
    assert list(await live(service)) == [content]


async def test_a_link_goes_to_the_file_that_it_names(service):
    write("vault/a.md", "# Plan\n| [[work/Notes\\|mine]] | [[Plan]] | [[Café]] |")
    for name in "home/Notes", "work/Notes", "Plan", "Cafe\u0301":
        write(f"vault/{name}.md", name)
    await import_path(service, "vault")
    assert {to for _, _, to in await links(service)} == {"work/Notes.md", "Plan.md", "Cafe\u0301.md"}


async def test_a_changed_property_changes_the_part_in_place(service):
    await import_path(service, write("Kyoto.md", KYOTO))
    before, first = await exported(service), (await live(service))[FIRST]
    report = await import_path(service, write("Kyoto.md", KYOTO.replace("autumn", "spring")))
    assert (report["added"], report["replaced"]) == (0, 0)
    assert (await live(service))[FIRST.replace("autumn", "spring")]["id"] == first["id"]
    assert contents(await service.recall("autumn")) == []
    await undo_import(service)
    assert await exported(service) == before


async def test_ids_are_those_of_format_1_so_that_nothing_is_imported_twice(service):
    await import_path(service, write("Kyoto.md", KYOTO), scope="s")
    expected = [id_of("s", f"Kyoto.md\0\0{text}") for text in ("Trips\n\nTwice.", "Food\n\nTofu.")]
    assert [memory["id"] for memory in (await live(service)).values()] == expected


async def test_a_password_in_a_property_is_redacted(service):
    await import_path(service, write("Router.md", "---\npassword: [x7Kq92mZp1]\n---\nIn the hall."))
    assert "x7Kq92mZp1" not in json.dumps(await everything(service))
