"""`SyncMemoryService`, as programs use it."""

import gc
import inspect
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hanzo_recall import MemoryService, PluginConfig, SyncMemoryService
from hanzo_recall.errors import NotFound, RecallError, Unsupported
from hanzo_recall.testing.reference import ReferenceBackend
from tests.harness import cli_json, contents


def loop_threads():
    return [each for each in threading.enumerate() if each.name == "hanzo_recall.service.loop_thread"]


def run_program(source):
    program = "from hanzo_recall import SyncMemoryService\n" + textwrap.dedent(source)
    done = subprocess.run([sys.executable, "-X", "dev", "-c", program], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_it_has_every_operation():
    methods = {name for name, _ in inspect.getmembers(MemoryService, inspect.iscoroutinefunction)}
    assert {name for name in methods - set(dir(SyncMemoryService)) if not name.startswith("_")} == {"store"}


def test_a_with_block_leaves_no_thread_and_the_service_can_start_again():
    with SyncMemoryService() as memory:
        saved = memory.remember("The plan is Basic")
        assert memory.update(saved["id"], content="The plan is Pro")["content"] == "The plan is Pro"
        with pytest.raises(NotFound):
            memory.get("nope")
        memory.follow()
    assert not loop_threads()
    assert contents(memory.recall("plan")) == ["The plan is Pro"]
    del memory
    gc.collect()
    assert not loop_threads()


async def test_it_works_where_a_loop_is_running():
    with SyncMemoryService() as memory:
        memory.remember("saved from a notebook")
        assert contents(memory.recall()) == ["saved from a notebook"]


def test_threads_share_it_even_while_others_shut_it_down():
    memory = SyncMemoryService()

    def work(n):
        memory.remember(f"note {n}")
        if n % 20 == 0:
            memory.shutdown()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(100)))
    with memory:
        assert memory.status()["memories"] == 100


def test_the_registry_of_a_running_service_can_be_changed_from_the_callers_thread():
    with SyncMemoryService() as memory:
        memory.remember("kept")
        memory.registry.register_plugin(mirror := ReferenceBackend())
        assert memory.registry.enable_plugin(mirror.name)
        assert {row["name"]: row["role"] for row in memory.backends()["backends"]}[mirror.name] == "mirror"
        with pytest.raises(RecallError):
            memory.registry.disable_plugin("sqlite")


def test_a_plugin_that_calls_back_gets_an_error_and_no_deadlock():
    class Reentrant:
        name, capabilities = "reentrant", ()

        async def initialize(self): ...
        async def shutdown(self): ...
        async def retrieve_memory(self, query, limit=10): ...
        async def store_memory(self, content, metadata):
            return memory.status()

    memory = SyncMemoryService(PluginConfig(enabled_backends=["reentrant"], embedding={"enabled": False}))
    memory.registry.register_plugin(Reentrant())
    with memory, pytest.raises(Unsupported, match="afterwards"):
        memory.remember("x")


@pytest.mark.parametrize(
    "ending",
    [
        "memory.follow(); memory.remember('last words')",
        "from threading import Thread, main_thread\n"
        "Thread(target=lambda: (main_thread().join(), memory.remember('last words'))).start()",
        "import atexit; memory.status(); atexit.register(memory.remember, 'last words')",
    ],
    ids=["main", "thread", "atexit"],
)
def test_a_program_that_never_closes_it_exits_cleanly(home, ending):
    run_program(f"memory = SyncMemoryService()\n{ending}")
    assert b"last words" in (home / ".hanzo" / "memory.db").read_bytes()
    assert contents(cli_json("recall")) == ["last words"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_may_use_only_a_service_that_had_not_started():
    printed = run_program("""
        import os, sys, warnings
        from hanzo_recall import RecallError
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        memory = SyncMemoryService()
        for text in "first", "second":
            if not os.fork():
                try:
                    memory.remember(text)
                except RecallError as error:
                    print(error)
                sys.exit()
            os.wait()
            memory.status()
    """)
    assert "after the fork" in printed
    assert contents(cli_json("recall")) == ["first"]
