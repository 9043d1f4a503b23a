import asyncio
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.config import load_config
from hanzo_recall.errors import BackendError, ConfigError, Forbidden, InvalidInput, MissingDependency, Unavailable
from hanzo_recall.plugins import installing
from tests.harness import agent, cli, contents
from tests.routing.stores import caught_up, eventually, roles, save, told
from tests.routing.traffic import configure


class Plain:
    capabilities = ()

    def __init__(self, name, events, fails=()):
        self.name, self.events, self.fails = name, events, fails

    async def initialize(self):
        self._note("start")

    async def shutdown(self):
        self._note("stop")

    async def store_memory(self, content, metadata):
        return "1"

    async def retrieve_memory(self, query, limit=10):
        return []

    def _note(self, event):
        self.events.append(f"{event} {self.name}")
        if event in self.fails:
            raise RuntimeError("no luck at redis://user:hunter2@host")


def serving(*plugins):
    service = MemoryService(PluginConfig(enabled_backends=[plugin.name for plugin in plugins]))
    for plugin in reversed(plugins):
        service.registry.register_plugin(plugin)
    return service


async def test_backends_start_once_in_order_and_stop_in_reverse_past_a_failure():
    events = []
    service = serving(Plain("a", events), Plain("b", events, ["stop"]), Plain("c", events))
    await asyncio.gather(*(service.store_memory("note") for _ in range(5)), service.initialize())
    assert [plugin.name for plugin in service.registry.get_active_plugins()] == ["a", "b", "c"]
    await service.shutdown()
    assert events == ["start a", "start b", "start c", "stop c", "stop b", "stop a"]
    assert service.registry.get_active_plugins() == []


async def test_a_failed_start_closes_what_had_opened_and_shows_no_password():
    events = []
    with pytest.raises(BackendError, match="b failed to start") as raised:
        await serving(Plain("a", events), Plain("b", events, ["start"])).initialize()
    assert events == ["start a", "start b", "stop b", "stop a"]
    assert "hunter2" not in str(raised.value)


async def test_a_stray_exception_becomes_a_backend_error(machine):
    async def fault(name, method, values):
        if method == "write":
            raise KeyError("oops")

    with pytest.raises(BackendError, match=r"one failed.*oops"):
        await machine.service("one", hook=fault).remember("note")


def test_one_backend_loads_no_code_for_mirrors_or_switching():
    script = (
        "import asyncio, sys; from hanzo_recall import MemoryService;"
        "asyncio.run(MemoryService().remember('note')); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    lazy = {f"hanzo_recall.routing.{name}" for name in ("mirrors", "replication", "failover", "owners", "commands")}
    assert not {"filelock", *lazy}.intersection(loaded)


@pytest.mark.parametrize("arguments", [["hook", "UserPromptSubmit"], ["hook", "SessionStart"], ["recall", "ferry"]])
def test_a_read_does_not_import_a_mirror(arguments):
    cli("remember", "the ferry leaves at nine", "--scope", "global")
    configure(enabled_backends=["sqlite", "lancedb"])
    command = [sys.executable, "-X", "importtime", "-m", "hanzo_recall", *arguments]
    prompt = json.dumps({"prompt": "when does the ferry leave?"})
    done = subprocess.run(command, input=prompt, capture_output=True, text=True, check=True)
    assert "nine" in done.stdout and "routing.router" in done.stderr and "lancedb" not in done.stderr


async def test_the_registry_decides_what_a_running_service_uses(machine):
    service = machine.service("one")
    await save(service, "first")
    assert service.registry.enable_plugin("two")
    await service.recall()
    await eventually(lambda: machine.equal("one", "two"))
    assert [plugin.name for plugin in service.registry.get_active_plugins()] == service.config.enabled_backends
    with pytest.raises(InvalidInput, match="one is the primary"):
        service.registry.disable_plugin("one")
    await caught_up(service, "two")
    assert service.registry.disable_plugin("two")
    await save(service, "second")
    assert (await roles(service))["two"]["role"] == "off"
    await service.shutdown()
    assert (await machine.texts("one"), await machine.texts("two")) == (["first", "second"], ["first"])


async def test_the_registry_chooses_the_primary_before_the_start(machine):
    service = machine.service("one")
    assert service.registry.enable_plugin("two") and service.registry.disable_plugin("one")
    await save(service, "note")
    assert await machine.texts("two") == ["note"] and not machine.file("one").exists()


async def test_a_cancellation_that_a_backend_swallows_still_ends_the_call(machine):
    async def swallow(name, method, values):
        if method == "write":
            saving.cancel()
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0)

    saving = asyncio.create_task(save(machine.service("one", hook=swallow), "first", "second"))
    await asyncio.wait([saving])
    assert saving.cancelled() and await machine.texts("one") == ["first"]


async def test_a_change_keeps_the_rest_of_the_file_and_a_new_file_is_private(machine, home):
    file = configure(backend_configs={"redis": {"url": "redis://:${SECRET}@127.0.0.1:1"}})
    before = json.loads(file.read_text())
    await machine.service().enable("postgres")
    assert json.loads(file.read_text()) == before | {"enabled_backends": ["sqlite", "postgres"]}
    file.unlink()
    await machine.service().disable("memory")
    assert (json.loads(file.read_text()), file.stat().st_mode & 0o77) == ({"embedding": {"enabled": False}}, 0)


async def test_a_change_goes_to_the_file_that_decides(machine, home):
    users = (home / ".hanzo" / "hanzo_config.json").read_text()
    (local := Path("hanzo_config.json")).write_text('{"enabled_backends": ["sqlite"]}')
    await machine.service().enable("postgres")
    assert json.loads(local.read_text()) == {"enabled_backends": ["sqlite", "postgres"]}
    (explicit := Path("other.json")).write_text("{}")
    cli("--config", explicit, "disable", "postgres")
    assert load_config(explicit).enabled_backends == ["sqlite"] != load_config().enabled_backends
    assert (home / ".hanzo" / "hanzo_config.json").read_text() == users


async def test_a_backend_that_does_not_start_is_not_written_to_the_config(machine):
    before = (file := configure()).read_text()
    machine.down.add("postgres")
    with pytest.raises(Unavailable):
        await machine.service().enable("postgres")
    with pytest.raises(ConfigError, match="paht is not a setting"):
        await machine.service().enable("sqlite", {"paht": "x"})
    assert file.read_text() == before


async def test_install_comes_first_and_memory_is_not_a_backend(machine, monkeypatch):
    installed = []
    monkeypatch.setattr(installing, "present", installed.__contains__)
    monkeypatch.setattr(installing, "install", installed.append)
    service = machine.service()
    monkeypatch.setattr(service.meaning, "catch_up", lambda progress: asyncio.sleep(0, 0))
    with pytest.raises(MissingDependency, match="enable memory --install"):
        await service.enable("memory")
    await service.enable("memory", install=True)
    assert (installed, load_config().embedding.enabled, load_config().enabled_backends) == (
        ["memory"],
        True,
        ["sqlite"],
    )


@pytest.mark.parametrize(
    "edit", ["{", '{"enabled_backends": []}', '{"enabled_backends": ["nope"]}', '{"enabled_backends": ["postgres"]}']
)
async def test_a_broken_edit_leaves_the_last_good_config_running(machine, edit):
    file, service = configure(), machine.service()
    await save(service, "before")
    machine.down.add("postgres")
    file.write_text(edit)
    assert "not in effect" in told(await service.backends())
    assert "not in effect" in told(await service.status())
    await save(service, "after")
    assert len(contents(await service.recall())) == 2
    configure()
    assert told(await service.backends()) == ""


async def test_a_call_in_flight_finishes_before_its_backend_is_closed(machine):
    reached, freed = asyncio.Event(), asyncio.Event()

    async def hang(name, method, values):
        if method == "write":
            reached.set()
            await freed.wait()

    configure(enabled_backends=["postgres"])
    service = machine.service(hook=hang)
    saving = asyncio.create_task(service.remember("slow"))
    await reached.wait()
    configure()
    assert (await roles(service))["sqlite"]["role"] == "primary"
    freed.set()
    await saving
    assert await machine.texts("postgres") == ["slow"]


async def test_the_tool_switches_only_what_the_user_configured(machine):
    configure(enabled_backends=["sqlite", "postgres"])
    service = machine.service()
    for name in "redis", "lancedb":
        with pytest.raises(Forbidden, match=f"hanzo-recall enable {name}"):
            await service.backends("enable", name)
    await service.backends("disable", "postgres")
    assert load_config().enabled_backends == ["sqlite"]
    assert "postgres" in load_config().backend_configs
    await service.backends("enable", "postgres")
    assert load_config().enabled_backends == ["sqlite", "postgres"]


async def test_a_server_follows_a_fix_a_command_and_its_tool(redis):
    file = configure(backend_configs={"sqlite": {"paht": "x"}})
    async with agent() as server:
        assert "paht" in await server.error("recall")
        configure(backend_configs={"redis": {"url": redis.url}})
        await server.call("remember", content="note")

        async def mirrored():
            return {"name": "redis", "count": 1}.items() <= (await server.call("backends"))["backends"][1].items()

        await server.call("backends", action="enable", name="redis")
        await eventually(mirrored)
        cli("disable", "redis")
        assert [row["role"] for row in (await server.call("backends"))["backends"]].count("off") == 3
        assert "primary" in await server.error("backends", action="disable", name="sqlite")
    assert json.loads(file.read_text())["enabled_backends"] == ["sqlite"]
