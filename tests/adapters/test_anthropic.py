"""RecallMemoryTool beside the SDK's own backend, and as ordinary memories."""

import random

import pytest

pytest.importorskip("anthropic", reason="install the anthropic extra")

from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

from hanzo_recall import SyncMemoryService
from hanzo_recall.adapters.anthropic import AsyncRecallMemoryTool, RecallMemoryTool

TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xYz1A2"
NAMES = ["a.md", "ab", "a b", "a ", "a%20", ".hidden", "x,y", "日本", "*", "a_"]
TEXTS = ["", " ", "\n", "one", "one\ntwo\n", "two\r\none\r\n", "\n\none one\n\n", "é\0", "(empty file)", "a\n" * 700]
FILE = "/memories/notes/deploy.md"


@pytest.fixture
def tool():
    tool = RecallMemoryTool()
    yield tool
    tool.memory.shutdown()


def call(tool, command, **arguments):
    return tool.call({"command": command, **arguments})


def text_of(tool, path):
    lines = call(tool, "view", path=path).split("\n")[1:]
    return "\n".join(line.partition("\t")[2] for line in lines)


def outcome(tool, command):
    """The reply, without the sizes of folders, which depend on the file system. Errors are worded differently."""
    try:
        reply = tool.call(command)
    except ToolError as error:
        return str(error) if str(error).startswith(("No replacement", "Invalid")) else ToolError
    if not reply.startswith("Here're"):
        return reply
    heading, _, *lines = reply.split("\n")
    return heading, [line.partition("\t")[2] if line.endswith("/") else line for line in lines]


@pytest.mark.parametrize("seed", range(3))
def test_random_commands_match_the_reference(tool, tmp_path, seed):
    rng, reference = random.Random(seed), BetaLocalFilesystemMemoryTool(str(tmp_path / "reference"))
    names, root, succeeded = ["a", *rng.sample(NAMES, 3)], reference.memory_root, set()

    def path():
        if (there := sorted(root.rglob("*"))) and rng.random() < 0.6:
            return f"/memories/{rng.choice(there).relative_to(root).as_posix()}"
        return "/".join(["/memories", *rng.choices(names, k=rng.randint(0, 3))]) + rng.choice(["", "", "/"])

    for _ in range(300):
        command = rng.choice(
            [
                *[{"command": "create", "path": path(), "file_text": rng.choice(TEXTS)}] * 3,
                {"command": "view", "path": path()},
                {"command": "view", "path": path(), "view_range": [rng.randint(-1, 3), rng.randint(-2, 4)]},
                {"command": "str_replace", "path": path(), "old_str": rng.choice(["one", "two", "\n", " ", ""])},
                {"command": "insert", "path": path(), "insert_line": rng.randint(-1, 2)},
                {"command": "delete", "path": path()},
                {"command": "rename", "old_path": path(), "new_path": path()},
            ]
        )
        if name := {"str_replace": "new_str", "insert": "insert_text"}.get(command["command"]):
            command[name] = rng.choice(TEXTS)
        expected = outcome(reference, command)
        assert outcome(tool, command) == expected, command
        succeeded |= {command["command"]} if expected is not ToolError else set()
        # A folder of ours lasts as long as it holds a file.
        for folder in sorted(root.rglob("*"), reverse=True):
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()
    assert len(succeeded) == 6
    for file in filter(lambda each: each.is_file(), root.rglob("*")):
        assert text_of(tool, f"/memories/{file.relative_to(root).as_posix()}") == file.read_bytes().decode()


def test_plain_recall_finds_a_file_and_edits_show_in_the_tool(tool):
    call(tool, "create", path=FILE, file_text="")
    call(tool, "insert", path=FILE, insert_line=0, insert_text="We deploy on Fridays")
    with SyncMemoryService() as user:
        [found] = user.recall("when do we deploy")["memories"]
        assert (found["key"], found["content"]) == (FILE, "We deploy on Fridays\n")
        user.update(found["id"], content="We deploy on Mondays", tags=[*found["tags"], "ops"], pinned=True)
        assert text_of(tool, FILE) == "We deploy on Mondays"
        call(tool, "rename", old_path="/memories/notes", new_path="/memories/ops")
        [moved] = user.recall("deploy")["memories"]
        assert (moved["tags"], moved["pinned"]) == (["/memories", "/memories/ops", "ops"], True)


def test_an_edit_keeps_a_change_that_came_between(tool, monkeypatch):
    call(tool, "create", path=FILE, file_text="one")
    update = tool.memory.update

    def interrupted(memory_id, **changes):
        monkeypatch.setattr(tool.memory, "update", update)
        update(memory_id, content="one two")
        return update(memory_id, **changes)

    monkeypatch.setattr(tool.memory, "update", interrupted)
    call(tool, "str_replace", path=FILE, old_str="one", new_str="1")
    assert text_of(tool, FILE) == "1 two"


def test_a_delete_is_a_forget_and_creating_again_works(tool):
    note = tool.memory.remember("Not a file", tags=["/memories"])
    call(tool, "create", path=FILE, file_text="first")
    call(tool, "delete", path="/memories/notes")
    tool.memory.restore([each["id"] for each in tool.memory.recall(forgotten=True)["memories"]])
    assert text_of(tool, FILE) == "first"
    tool.clear_all_memory()
    assert [each["id"] for each in tool.memory.recall()["memories"]] == [note["id"]]
    call(tool, "create", path=FILE, file_text=(largest := "é" * 100_000))
    assert text_of(tool, FILE) == largest


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ({"command": "create", "path": "/memories/new", "file_text": TOKEN}, "credential"),
        ({"command": "str_replace", "path": FILE, "old_str": "REST", "new_str": TOKEN[4:]}, "credential"),
        ({"command": "insert", "path": FILE, "insert_line": 0, "insert_text": TOKEN}, "credential"),
        ({"command": "rename", "old_path": FILE, "new_path": f"/memories/{TOKEN}"}, "credential"),
        ({"command": "insert", "path": FILE, "insert_line": 0, "insert_text": "x" * 100_000}, "100,000 characters"),
        ({"command": "create", "path": "/memories/" + "x" * 500, "file_text": ""}, "500 characters"),
        ({"command": "create", "path": "/memories/new", "file_text": "\ud800"}, "Unicode"),
        ({"command": "create", "path": "/memories/../new", "file_text": ""}, "stay inside"),
        ({"command": "view", "path": "/memoriesnotes/deploy.md"}, "stay inside"),
        ({"command": "delete", "path": "/memories/notes/.."}, "itself"),
        ({"command": "create", "path": "/memories/new"}, "file_text: is required"),
        ({"command": "append"}, "must be one of"),
    ],
)
def test_a_refused_command_says_why_and_changes_nothing(tool, command, message):
    call(tool, "create", path=FILE, file_text="ghp_REST")
    with pytest.raises(ToolError, match=message):
        tool.call(command)
    assert [(each["key"], each["content"]) for each in tool.memory.recall()["memories"]] == [(FILE, "ghp_REST")]


async def test_the_async_tool_shares_the_files(tool):
    other = AsyncRecallMemoryTool(tool.memory)
    await other.call({"command": "create", "path": FILE, "file_text": "one"})
    assert (text_of(tool, FILE), other.name, other.to_dict()) == ("one", "memory", tool.to_dict())
