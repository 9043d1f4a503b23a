from functools import partial

from tests.harness import agent, contents


async def test_hanzos_actions_and_a_restart():
    async with agent("--tools", "unified") as first:
        assert [tool.name for tool in (await first.client.list_tools()).tools] == ["memory"]
        memory = partial(first.call, "memory")
        tea = (await memory(action="create", content="likes tea", tags=["drinks"], backend="auto"))["id"]
        milk = (await memory(action="create", content="likes milk"))["id"]
        await memory(action="create", content="likes this session", scope="session")
        await memory(action="summarize", content="likes summaries", scope="global")
        await memory(action="update", id=tea, content="likes green tea")
        refused = {"action": "manage", "create_list": [{"content": "likes half a change"}], "delete_ids": ["nope"]}
        assert "nope" in await first.error("memory", **refused)
        await memory(
            action="manage",
            create_list=[{"content": "likes plums"}],
            update_list=[{"id": tea, "statement": "likes black tea"}],
            delete_ids=[milk],
        )
        await memory(action="store", facts=["pears like sun", "ferns like shade"], kb="garden")
        await memory(action="kb", kb_action="create", name="empty")
        assert "needs query" in await first.error("memory", action="recall")
    async with agent("--tools", "unified") as second:
        memory = partial(second.call, "memory")
        kept = ["likes black tea", "likes plums", "likes summaries", "likes this session"]
        assert sorted(contents(await memory(action="recall", queries=["likes", "tea"]))) == kept
        assert len(contents(await memory(action="list", scope="global"))) == 6
        assert contents(await memory(action="facts", query="shade")) == ["ferns like shade"]
        assert contents(await memory(action="facts", query="shade", kb="empty")) == []
        bases = [{"name": "empty", "facts": 0}, {"name": "garden", "facts": 2}]
        assert (await memory(action="list", list_type="kb"))["knowledge_bases"] == bases
        assert (await memory(action="kb", kb_action="delete", name="garden"))["count"] == 2
        assert (await memory(action="kb"))["knowledge_bases"] == bases[:1]
        assert (await memory(action="delete", id=tea))["count"] == 1
