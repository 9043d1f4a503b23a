import os
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types

from tests.harness import COMMAND, Agent
from tests.test_projects import writes


@pytest.mark.filterwarnings("ignore:The roots capability is deprecated")
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_server_in_the_home_folder_asks_for_the_clients_roots(home, mode):
    first, second = Path("my café").resolve(), Path("second").resolve()
    roots = [home, first]
    expected = writes(first), writes(second)

    async def list_roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=each.as_uri()) for each in roots])

    async def scope_of_a_new_memory():
        saved = await Agent(client).call("remember", content="a note")
        return (await Agent(client).call("get", id=saved["id"]))["scope"]

    launch = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "serve"], env=dict(os.environ), cwd=home)
    async with Client(launch, mode=mode, list_roots_callback=list_roots) as client:
        assert await scope_of_a_new_memory() == expected[0]
        if mode == "legacy":
            roots = [second]
            await client.send_roots_list_changed()
            assert await scope_of_a_new_memory() == expected[1]
