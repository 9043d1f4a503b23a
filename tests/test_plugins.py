import asyncio
import subprocess
import sys

import pytest

from hanzo_recall import MemoryBackendPlugin, MemoryService, PluginConfig, PluginRegistry
from hanzo_recall.backends.sqlite_plugin import SQLiteBackendPlugin
from hanzo_recall.errors import BackendError, InvalidInput, MissingDependency, UnknownBackend, Unsupported
from tests.harness import agent, cli, cli_json, contents


class Counting:
    capabilities = ()

    def __init__(self, name, fails=False):
        self.name, self.fails, self.calls = name, fails, []

    async def initialize(self):
        self.calls.append("initialize")
        await asyncio.sleep(0.01)
        if self.fails:
            raise OSError("no luck")

    async def shutdown(self):
        self.calls.append("shutdown")

    async def store_memory(self, content, metadata):
        return "1"

    async def retrieve_memory(self, query, limit=10):
        return []


def serving(plugin):
    service = MemoryService(PluginConfig(enabled_backends=[plugin.name]))
    service.registry.register_plugin(plugin)
    return service


def test_the_registry_enables_in_order():
    registry, first, second = PluginRegistry(), Counting("first"), Counting("second")
    registry.register_plugin(first)
    registry.register_plugin(second)
    assert registry.get_active_plugins() == []
    assert [registry.enable_plugin(name) for name in ("second", "first", "first", "nope")] == [True, True, False, False]
    assert registry.get_active_plugins() == [second, first]
    assert [registry.disable_plugin("second"), registry.disable_plugin("second")] == [True, False]
    assert registry.enable_plugin("sqlite")
    assert [plugin.name for plugin in registry.get_active_plugins()] == ["first", "sqlite"]
    with pytest.raises(InvalidInput, match="store_memory"):
        registry.register_plugin(object())


async def test_concurrent_first_calls_start_a_backend_once():
    service = serving(plugin := Counting("one"))
    await asyncio.gather(service.initialize(), *(service.store_memory("note", {}) for _ in range(10)))
    assert service.registry.get_active_plugins() == [plugin]
    await service.shutdown()
    await service.shutdown()
    assert plugin.calls == ["initialize", "shutdown"]


async def test_three_ways_not_to_start_and_none_falls_back(home, monkeypatch):
    with pytest.raises(BackendError, match="no luck"):
        await serving(plugin := Counting("broken", fails=True)).store_memory("note", {})
    assert plugin.calls == ["initialize", "shutdown"]
    with pytest.raises(UnknownBackend, match="sqlite"):
        await MemoryService(PluginConfig(enabled_backends=["sqllite"])).initialize()
    monkeypatch.setitem(sys.modules, "hanzo_recall.backends.postgres_plugin", None)
    with pytest.raises(MissingDependency, match=r"enable postgres --install.*asyncpg"):
        await MemoryService(PluginConfig(enabled_backends=["postgres"])).initialize()
    assert not (home / ".hanzo" / "memory.db").exists()


async def test_six_members_serve_every_interface(tiny_plugin):
    async with MemoryService() as service:
        await service.store_memory("plums from Python", {"n": 1})
        [found] = await service.retrieve_memory("plums")
        assert (found["id"], found["metadata"]) == ("0", {"n": 1})
        assert "weak" not in found
        with pytest.raises(Unsupported, match="'records' capability"):
            await service.remember("its tags would be lost", tags=["a"])
    assert cli_json("remember", "plums from a shell")["id"] == "1"
    async with agent() as client:
        await client.call("remember", content="plums from an agent")
        assert len(contents(await client.call("recall", query="plums"))) == 3
        assert "'records' capability" in await client.error("forget", ids=["0"])
        assert "on fire" in await client.error("remember", content="fail")
    async with agent("--tools", "unified") as client:
        await client.call("memory", action="create", content="plums from a Hanzo prompt")
        assert len(contents(await client.call("memory", action="recall", query="plums"))) == 4
        assert "'records' capability" in await client.error("memory", action="recall", query="plums", scope="team")
    assert "plums from an agent" in cli("recall", "plums", "--scope", "*").stdout
    assert "tiny" in cli("status").stdout


async def test_a_full_backend_has_the_six_members_too(home):
    plugin = SQLiteBackendPlugin()
    assert isinstance(plugin, MemoryBackendPlugin)
    await plugin.initialize()
    saved = await plugin.store_memory("The pears are ripe", {"tree": 4})
    await plugin.store_memory("The plums are not", {})
    [found] = await plugin.retrieve_memory("pear")
    await plugin.shutdown()
    assert (found["id"], found["content"], found["metadata"]) == (saved, "The pears are ripe", {"tree": 4})
    assert (home / ".hanzo" / "memory.db").stat().st_mode & 0o077 == 0


def test_what_is_not_enabled_is_not_imported():
    script = """
import sys
from hanzo_recall.cli.main import cli
for arguments in ["remember", "a note"], ["recall", "note"], ["backends"], ["status"], ["--help"]:
    cli(arguments, standalone_mode=False)
heavy = {"lancedb", "pyarrow", "redis", "asyncpg", "numpy", "onnxruntime", "mcp", "starlette", "sqlite3"}
print(sorted(name for name in sys.modules if name in heavy or name.endswith("_plugin") and "backends" in name))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "['hanzo_recall.backends.sqlite_plugin']"


async def test_a_six_member_plugins_ids_become_text_and_its_errors_show_no_password():
    class Careless(Counting):
        async def store_memory(self, content, metadata):
            raise ConnectionError("db://ada:hunter2@host is down")

        async def retrieve_memory(self, query, limit=10):
            return [{"id": 7, "content": "found"}]

    async with serving(Careless("careless")) as service:
        assert (await service.retrieve_memory("any"))[0]["id"] == "7"
        with pytest.raises(BackendError, match="db://host is down"):
            await service.store_memory("note", {})
