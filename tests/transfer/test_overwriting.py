from pathlib import Path

import pytest

from hanzo_recall.errors import InvalidInput
from hanzo_recall.transfer.exporting import export_lines, save
from tests.harness import cli
from tests.transfer.stored import write


@pytest.mark.parametrize("format", ["jsonl", "markdown"])
@pytest.mark.parametrize(
    "text",
    ["# My notes\n\n## 2027-01-02\n\nMine.", '{"content": "mine"}\n', '{"format_version":99,"id":"a"}', "\0\1\2"],
)
async def test_a_file_of_the_users_is_not_replaced(service, format, text):
    await service.remember("A memory")
    file = write("notes", text)
    with pytest.raises(InvalidInput, match="--force"):
        await save(service, export_lines(service, format=format), file)
    assert file.read_text() == text


@pytest.mark.parametrize("format", ["jsonl", "markdown"])
@pytest.mark.parametrize("thread", [None, "a thread"])
async def test_an_empty_file_and_an_earlier_export_are_replaced(service, format, thread):
    file = write("notes", "")
    for text in "First", "Second":
        await service.remember(text, thread=thread)
        await save(service, export_lines(service, format=format), file)
        assert text in file.read_text("utf-8")


def test_the_command_refuses_until_it_is_forced():
    cli("remember", "A memory")
    write("notes.md", "Mine")
    refused = cli("export", "notes.md", check=False)
    assert (refused.returncode, Path("notes.md").read_text()) == (1, "Mine")
    cli("export", "notes.md", "--force")
    assert "A memory" in Path("notes.md").read_text("utf-8")
