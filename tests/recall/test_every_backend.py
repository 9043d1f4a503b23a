"""Variants, successors and `later` need reads that plain searches do not, so each backend is asked."""

from contextlib import ExitStack

import pytest

from hanzo_recall import MemoryService, PluginConfig
from tests.servers.postgres import postgres_server
from tests.servers.redis import redis_server


@pytest.fixture(params=["lancedb", "redis", "postgres"])
async def service(request, tmp_path):
    name = request.param
    pytest.importorskip({"postgres": "asyncpg"}.get(name, name), reason=f"install the {name} extra")
    with ExitStack() as stack:
        settings = {}
        if name != "lancedb":
            server = redis_server(tmp_path / "redis") if name == "redis" else postgres_server()
            settings = {"url": stack.enter_context(server).url}
        config = PluginConfig(enabled_backends=[name], backend_configs={name: settings}, embedding={"enabled": False})
        async with MemoryService(config) as started:
            yield started


async def test_the_current_fact_is_found_however_it_is_asked_for(notes):
    old = await notes.service.remember("Invoices are rendered by wkhtmltopdf in the billing worker")
    new = await notes.service.remember("The billing worker swapped wkhtmltopdf for Typst")
    await notes.add("Das Datenbankpasswort steht im Tresor", {"content": "Kubernetes manual", "kind": "document"})
    assert [each["id"] for each in new["similar"]] == [old["id"]]
    [stale] = (await notes.service.recall("invoces rendered"))["memories"]
    assert [each["id"] for each in stale["later"]] == [new["id"]]
    await notes.service.update(new["id"], supersedes=[old["id"]])
    assert await notes.find("invoces rendered") == ["The billing worker swapped wkhtmltopdf for Typst"]
    assert await notes.find("Passwort") == ["Das Datenbankpasswort steht im Tresor"]
    assert await notes.find("kube") == ["Kubernetes manual"]
    await notes.service.remember("Fixed the export", created_at="2024-03-04T12:00:00Z")
    assert await notes.find("what happened on 4 March 2024?") == ["Fixed the export"]
