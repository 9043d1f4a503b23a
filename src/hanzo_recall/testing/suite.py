"""The settings and fixtures that every part of the suite uses."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import pytest

from hanzo_recall.config import PluginConfig
from hanzo_recall.model.caller import Caller
from hanzo_recall.plugins.protocol import RECORDS, RecordBackend
from hanzo_recall.service import MemoryService

Factory = Callable[[], Any]


class Suite:
    pytestmark = pytest.mark.anyio

    large_batch = 2_000
    """Records in the test of a large store."""
    examples = 20
    """Runs of the stateful test."""
    steps = 25
    """Operations in each of those runs."""
    processes = 3
    """Processes that write at once."""
    rounds = 20
    """Writes by each concurrent writer."""
    ordered_ties = True
    """Whether to check that, of equal matches, `match` takes those added last."""
    fencing_tokens = False
    """Whether to check that a copy with a stale fencing token is refused."""

    @pytest.fixture
    def make_backend(self) -> Factory:
        """Override it: a picklable callable whose every call, in any process, is a new plugin on one empty store."""
        pytest.fail(f"Give {type(self).__name__} a make_backend fixture that returns partial(YourPlugin, **settings).")

    @pytest.fixture
    def anyio_backend(self) -> str:
        return "asyncio"

    @pytest.fixture(autouse=True)
    def scratch_home(self, tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
        folder = tmp_path_factory.mktemp("home")
        monkeypatch.setenv("HOME", str(folder))
        monkeypatch.setenv("USERPROFILE", str(folder))
        return folder

    @pytest.fixture
    def make_store(self, make_backend: Factory) -> Factory:
        """`make_backend`, for tests that need the record protocol."""
        if RECORDS not in make_backend().capabilities:
            pytest.skip(f"The backend does not claim {RECORDS!r}. Inherit BasicConformance to leave these tests out.")
        return make_backend

    @pytest.fixture
    async def store(self, make_store: Factory) -> AsyncIterator[RecordBackend]:
        async with started(make_store) as backend:
            yield backend

    @pytest.fixture
    async def other(self, make_store: Factory, store: RecordBackend) -> AsyncIterator[RecordBackend]:
        """A second plugin on the same store."""
        async with started(make_store) as backend:
            yield backend

    @pytest.fixture
    async def memory(self, make_store: Factory) -> AsyncIterator[MemoryService]:
        async with service_on(make_store) as service:
            yield service


@asynccontextmanager
async def started(make_backend: Factory) -> AsyncIterator[Any]:
    backend = make_backend()
    try:
        await backend.initialize()
        yield backend
    finally:
        await backend.shutdown()


def service_on(make_backend: Factory) -> MemoryService:
    """A service with this backend alone, searching by keywords."""
    backend = make_backend()
    config = PluginConfig.model_validate({"enabled_backends": [backend.name], "embedding": {"enabled": False}})
    service = MemoryService(config, caller=Caller("global", ("global",), {}))
    service.registry.register_plugin(backend)
    return service
