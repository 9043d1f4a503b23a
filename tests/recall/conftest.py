import pytest

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.writing.adding import Draft, add


class Notebook:
    """A service, with short ways to fill it and to ask it."""

    def __init__(self, service):
        self.service = service

    async def add(self, *memories, **shared):
        """Each is a text or a memory's fields. Returns their ids."""
        fields = [{"content": each} if isinstance(each, str) else each for each in memories]
        added = await add(await self.service.store(), [Draft({"scope": "global", **shared, **f}) for f in fields])
        await self.service.meaning.catch_up()
        return [each.record.id for each in added]

    async def find(self, query, **options):
        return [memory["content"] for memory in (await self.service.recall(query, **options))["memories"]]


@pytest.fixture
def notes(service):
    return Notebook(service)


@pytest.fixture
async def notes_with_meaning():
    pytest.importorskip("onnxruntime", reason="install the `memory` extra")
    async with MemoryService(PluginConfig()) as service:
        yield Notebook(service)


@pytest.fixture(params=["notes", "notes_with_meaning"])
def either(request, anyio_backend):
    return request.getfixturevalue(request.param)
