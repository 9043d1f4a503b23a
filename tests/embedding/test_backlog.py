"""Embedding in the background, and what the service does while it has no model."""

import asyncio
import json
import subprocess
import sys
from collections import Counter

import pytest

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.background.lease import Lease
from hanzo_recall.config import load_config
from hanzo_recall.config.embedding import EmbeddingConfig
from hanzo_recall.embedding import backlog, loading, meaning
from hanzo_recall.model.packing import unpack
from hanzo_recall.model.record import Filter
from tests.embedding.stand_ins import embedded, eventually, nearest, save_without_vectors, service_with
from tests.harness import agent, contents

NOTES = [f"note {number}" for number in range(200)]


def times_embedded(fake):
    return Counter(Counter(text for text in fake.seen if text in NOTES).values())


@pytest.mark.parametrize("other", [{"model": "b", "dimensions": 8}, {"dimensions": 16}], ids=["same size", "larger"])
async def test_another_model_embeds_everything_again(fake, other):
    async with service_with(embedder="fake", dimensions=8) as service:
        for text in NOTES[:5]:
            await service.remember(text)
        assert await nearest(service, "note 3") == ["note 3"]
    async with service_with(embedder="fake", **other) as service:
        [query] = await service.meaning.of_memories(["note 3"])
        assert await (await service.store()).nearest(query, Filter(), 5) == []
        assert (await service.status())["meaning"]["embedded"] == 0
        assert await nearest(service, "note 3") == ["note 3"]


async def test_catching_up_resumes_and_changes_no_memory(fake, monkeypatch):
    monkeypatch.setattr(meaning, "CATCH_UP_SECONDS", 0)
    ids = await save_without_vectors(NOTES)
    async with service_with(embedder="fake") as service:
        before = await service.get(ids[0])
        assert "not embedded yet" in (await service.recall("note"))["notices"][0]
        done = (await service.meaning.status())["embedded"]
    assert 0 < done < 200
    async with service_with(embedder="fake") as service:
        progress = []
        assert await service.meaning.catch_up(lambda *counts: progress.append(counts)) == 200 - done
        assert progress[-1] == (200 - done, 200 - done)
        assert "notices" not in await service.recall("note")
        assert await service.get(ids[0]) == before
    assert times_embedded(fake) == {1: 200}


@pytest.mark.parametrize(("many", "embedded_first"), [(199, 0), (200, 200)])
async def test_a_servers_first_answer_waits_only_for_a_short_backlog(fake, monkeypatch, many, embedded_first):
    monkeypatch.setattr(backlog, "_MANY", many)
    monkeypatch.setattr(meaning, "CATCH_UP_SECONDS", 60)
    monkeypatch.setattr(meaning, "POLL_SECONDS", 6_000)
    await save_without_vectors(NOTES)
    async with service_with(embedder="fake") as service:
        service.follow()
        reply = await service.recall("note")
        assert times_embedded(fake).total() == embedded_first
        assert ("under way" in str(reply.get("notices"))) == (not embedded_first)


async def test_what_changes_while_it_is_being_embedded_wins(fake, monkeypatch, service):
    purged, edited, anew, _ = await save_without_vectors(NOTES[:4])
    await service.forget([anew], purge=True)
    anew = (await service.remember("note 2", tags=["secret"]))["id"]

    async def meanwhile(_):
        monkeypatch.setattr(fake, "meanwhile", usual)
        await service.forget([purged, anew], purge=True)
        await service.update(edited, content="edited")
        await service.remember("note 2")

    usual = fake.meanwhile
    monkeypatch.setattr(fake, "meanwhile", meanwhile)
    async with service_with(embedder="fake") as worker:
        await worker.meaning.catch_up()
        await embedded(worker, 3)
        assert await nearest(worker, "edited") == ["edited"]
    memories = [unpack(record) for record in await (await service.store()).scan(Filter(), 10)]
    assert sorted(memory["content"] for memory in memories if "purged" not in memory) == ["edited", "note 2", "note 3"]
    assert "secret" not in str(memories)


async def test_a_key_that_is_saved_again_while_it_is_being_embedded_gets_the_new_vectors(fake, monkeypatch, service):
    await service.remember("first version", key="state")

    async def meanwhile(_):
        monkeypatch.setattr(fake, "meanwhile", usual)
        await service.remember("second version", key="state")

    usual = fake.meanwhile
    monkeypatch.setattr(fake, "meanwhile", meanwhile)
    async with service_with(embedder="fake") as worker:
        await worker.meaning.catch_up()
        await embedded(worker, 1)
        [record] = await (await worker.store()).scan(Filter(), 10)
        assert fake.seen.count("first version") == 1
        assert [record.vectors] == await worker.meaning.of_memories(["second version"])


async def test_servers_on_one_store_embed_each_memory_once(fake, quick):
    await save_without_vectors(NOTES)
    async with service_with(embedder="fake") as one, service_with(embedder="fake") as two:
        await asyncio.gather(one.meaning.status(), two.meaning.status())
        one.follow()
        two.follow()
        await embedded(two, 200)
    assert times_embedded(fake) == {1: 200}


async def test_servers_with_different_models_settle(fake, quick):
    await save_without_vectors(NOTES)
    async with service_with(embedder="fake") as one:
        one.follow()
        await embedded(one, 200)
        async with service_with(embedder="fake", model="b") as two:
            two.follow()
            await embedded(two, 200)

            async def told():
                return "another model" in str((await one.recall("note")).get("notices"))

            await eventually(told)
            assert await one.meaning.catch_up() == 0
            assert times_embedded(fake) == {2: 200}
        await embedded(one, 200)


async def test_users_with_different_models_on_one_store_repeat_no_work(fake, tmp_path):
    def user(name, model):
        embedding = {"enabled": True, "embedder": "fake", "model": model}
        (file := tmp_path / f"{name}.json").write_text(json.dumps({"embedding": embedding}))
        return MemoryService(load_config(file))

    async with user("ann", "a") as ann:
        for text in NOTES[:5]:
            await ann.remember(text)
    for _ in range(2):
        async with user("bob", "b") as bob, user("ann", "a") as ann:
            assert "another model" in (await bob.recall("note"))["notices"][0]
            assert "notices" not in await ann.recall("note")
    assert times_embedded(fake) == {1: 5}
    async with user("ann", "c") as ann:
        assert "notices" not in await ann.recall("note")
    async with user("bob", "b") as bob, user("ann", "c") as ann:
        assert await bob.meaning.catch_up() == 5
        await bob.shutdown()
        assert "another model" in (await ann.recall("note"))["notices"][0]
    assert times_embedded(fake) == {3: 5}


async def test_a_shared_scope_has_one_lease_for_all_its_users(fake, tmp_path):
    def teammate(name, **embedding):
        team = {"path": str(tmp_path / "team"), "scopes": ["team/*"]}
        stores = {"sqlite": {"path": str(tmp_path / f"{name}.db")}, "lancedb": team}
        return MemoryService(PluginConfig(enabled_backends=list(stores), backend_configs=stores, embedding=embedding))

    pytest.importorskip("lancedb", reason="install the `lancedb` extra")
    async with teammate("a", embedder="fake") as one, teammate("b", embedder="fake", model="b") as two:
        await one.remember("note 0", scope="team/x")
        assert await two.meaning.catch_up() == 1
        assert await one.meaning.catch_up() == 0
        assert "another model" in (await one.recall("note", scope="team/x"))["notices"][0]


@pytest.mark.parametrize("seconds", [16, -3_600])
async def test_the_lease_of_a_dead_process_runs_out(fake, clock, seconds):
    await save_without_vectors(NOTES[:3])
    async with service_with(embedder="fake") as service:
        await service.meaning.status()
        assert await Lease(await service.store(), backlog.LEASE, backlog.LEASE_SECONDS).acquire()
        assert await service.meaning.catch_up() == 0
        clock(seconds)
        assert await service.meaning.catch_up() == 3


async def test_a_running_server_follows_its_settings(fake, quick):
    async with service_with(enabled=False) as service:
        service.follow()
        await service.remember("note 0")
        service.config.embedding = EmbeddingConfig(embedder="fake")

        async def was_embedded():
            return "note 0" in fake.seen

        await eventually(was_embedded)
        service.config.embedding = EmbeddingConfig(enabled=False)
        assert await service.meaning.of_queries(["note"]) is None


async def test_meaning_comes_on_when_the_extra_arrives(model, quick, monkeypatch):
    async with service_with() as service:
        with monkeypatch.context() as without:
            without.setattr(loading, "find_spec", lambda name: None)
            service.follow()
            assert "notices" not in await service.remember("note 0")
            assert "enable memory --install" in (await service.status())["meaning"]["reason"]
        await embedded(service, 1)


async def test_a_model_that_takes_a_minute_holds_up_nothing(fake, configure):
    configure(embedder="fake", timeout=0.1, options={"load_seconds": 600})
    async with agent() as client:
        assert (await client.client.list_tools()).tools
        assert "still loading" in (await client.call("remember", content="note 0"))["notices"][0]
        assert contents(await client.call("recall", query="note")) == ["note 0"]


def test_without_the_extra_nothing_is_said_and_records_keep_their_vectors():
    script = """
import asyncio, sys
sys.modules.update(dict.fromkeys(["numpy", "simsimd", "onnxruntime", "tokenizers", "huggingface_hub"]))
from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.model.packing import pack
from hanzo_recall.model.record import Vectors

async def main():
    async with MemoryService(PluginConfig()) as service:
        assert "notices" not in {**await service.remember("tea"), **await service.recall("tea")}
        memory = {"content": "x", "scope": "global", "created_at": "2024-01-01T00:00:00.000000Z"}
        records = [pack({**memory, "id": str(n)}, vectors=Vectors("m", 3, b"abcdef")) for n in range(300)]
        store = await service.store()
        await store.write(records, copy=True)
        await store.erase(["0"])
        assert await store.read(ids=["0", "1"]) == records[1:2]
    async with MemoryService(PluginConfig(embedding={"model": "any/thing"})) as service:
        assert "enable memory --install" in (await service.recall("tea"))["notices"][0]

asyncio.run(main())
"""
    subprocess.run([sys.executable, "-c", script], check=True)
