"""Empty placeholders and unknown names in tool calls."""

import pytest

from hanzo_recall.errors import InvalidInput
from hanzo_recall.mcp_server.tools import standard_tools
from hanzo_recall.mcp_server.unified import unified_tools
from tests.harness import agent, contents

TOOLS = {each.listing.name: each for each in [*standard_tools(), *unified_tools()]}
FIELDS = ["tags", "metadata", "thread", "expires_at", "pinned", "links"]
EMPTY = [
    "",
    " ",
    [],
    {},
    False,
    0,
    "[]",
    " [ ] ",
    "{}",
    "false",
    "False",
    "null",
    '""',
    [""],
    '[""]',
    ",",
    [{"id": ""}],
]


@pytest.fixture
def call(service):
    return lambda tool, /, **arguments: TOOLS[tool].call(service, arguments)


@pytest.fixture
async def full(service):
    """A memory with every field set."""
    other = await service.remember("another note")
    saved = await service.remember(
        "full note", tags=["t"], metadata={"k": 1}, thread="t", expires_at="2999-01-01", pinned=True
    )
    return await service.update(saved["id"], links=[other["id"]])


def placeholders(tool, empty):
    names = TOOLS[tool].listing.input_schema["properties"]
    literal = isinstance(empty, str) and empty.strip()
    return {name: empty for name in names if not (literal and name in ("content", "query", "fact"))}


@pytest.mark.parametrize("empty", EMPTY, ids=repr)
async def test_an_empty_value_is_not_given_in_any_tool(call, service, full, empty):
    async def padded(tool, /, **arguments):
        return await call(tool, **placeholders(tool, empty) | arguments)

    saved = await padded("remember", content="plain note")
    assert (await service.get(saved["id"])).keys().isdisjoint(FIELDS[:-1])
    assert await padded("recall", query="note") == await call("recall", query="note")
    assert await padded("backends") == await call("backends")
    assert await padded("memory") == await call("memory")
    updated = await padded("update", id=full["id"], content="second")
    assert ", ".join(FIELDS) in updated["notices"][0]
    assert "tags, metadata" in (await padded("memory", action="update", id=full["id"], content="third"))["notices"][0]
    item = placeholders("update", empty) | {"id": full["id"], "content": "fourth"}
    created = placeholders("remember", empty) | {"content": "created"}
    managed = await padded("memory", action="manage", update_list=[item], create_list=[created])
    assert "clear" in managed["notices"][0]
    after = await service.get(full["id"])
    assert after["content"] == "fourth"
    assert [after[name] for name in (*FIELDS, "scope")] == [full[name] for name in (*FIELDS, "scope")]


async def test_only_ignored_values_that_would_have_changed_something_are_named(call, service):
    saved = (await service.remember("tagged", tags=["t"]))["id"]
    await service.update((await service.remember("points here"))["id"], links=[saved])
    [notice] = (await call("update", id=saved, content="x", tags=[], pinned="no", links=[], metadata="0"))["notices"]
    assert "for tags." in notice
    assert "notices" not in await call("update", id=saved, content="y", pinned=False, thread="", tags=None)
    with pytest.raises(InvalidInput, match=r"nothing to change.*tags.*clear"):
        await call("update", id=saved, tags=[])


async def test_text_that_spells_an_empty_value_is_still_text(call, service):
    for text in "0", "false", "[]", "null":
        saved = await call("remember", content=text, thread="0", tags=[text], metadata={"done": False})
        memory = await service.get(saved["id"])
        assert [memory[name] for name in ("content", *FIELDS[:3])] == [text, [text], {"done": False}, "0"]
    assert contents(await call("recall", query="false"))[0] == "false"


@pytest.mark.parametrize("field", FIELDS)
async def test_clear_empties_the_field_that_it_names(call, full, field):
    updated = await call("update", id=full["id"], clear=[field], **{field: ""})
    assert [name for name in FIELDS if not updated.get(name)] == [field]
    assert "notices" not in updated


async def test_clear_in_the_unified_tool_and_its_mistakes(call, service, full):
    await call("memory", action="update", id=full["id"], clear="tags, pinned")
    await call("memory", action="manage", update_list=[{"id": full["id"], "clear": '["metadata"]'}])
    for clear, cause in (["content"], "any of tags"), ([["tags"]], "any of"), (True, "any of"), ("thread", "also in"):
        with pytest.raises(InvalidInput, match=cause):
            await call("update", id=full["id"], thread="new", clear=clear)
    after = await service.get(full["id"])
    assert [name for name in FIELDS if after.get(name)] == ["thread", "expires_at", "links"]


@pytest.mark.parametrize("name", ["wait_for_previous", "explanation", "toolAction", "session_id", "_meta", "reason"])
async def test_an_argument_that_the_client_added_is_ignored_with_a_notice(call, name):
    for tool, arguments in ("remember", {"content": "x"}), ("recall", {}), ("backends", {}), ("memory", {}):
        assert (await call(tool, **arguments, **{name: True}))["notices"] == [
            f"Unknown arguments were ignored: {name}."
        ]


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        *(("remember", name) for name in ["tag", "tgas", "Scope", "createdAt", "pin", "supercedes", "thread_id"]),
        *(("recall", name) for name in ["q", "querry", "search_query", "asOf", "thread", "forgotten"]),
        ("memory", "kbAction"),
    ],
)
async def test_a_near_miss_is_refused(call, service, tool, name):
    with pytest.raises(InvalidInput, match=f"{name} is not an argument"):
        await call(tool, **{"content": "x"} if tool == "remember" else {}, **{name: "value"})
    assert contents(await service.recall()) == []


async def test_a_real_client_that_fills_in_everything(full):
    async with agent() as client:
        blanks = {"tags": [], "metadata": {}, "thread": "", "pinned": False, "clear": [], "wait_for_previous": False}
        updated = await client.call("update", id=full["id"], content="new text", **blanks)
        assert (updated["tags"], updated["pinned"], len(updated["notices"])) == (["t"], True, 2)
        assert "pinned" not in await client.call("update", id=full["id"], clear=["pinned"])
        assert contents(await client.call("recall", query="text", limit=0)) == ["new text"]
