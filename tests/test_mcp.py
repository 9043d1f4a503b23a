from tests.harness import agent, contents


async def test_a_memory_survives_a_restart():
    async with agent() as first:
        saved = await first.call("remember", content="The staging database is called pear-staging")
    async with agent() as second:
        found = await second.call("recall", query="what is the staging database called?")
    assert [memory["id"] for memory in found["memories"]] == [saved["id"]]
    assert contents(found) == ["The staging database is called pear-staging"]
