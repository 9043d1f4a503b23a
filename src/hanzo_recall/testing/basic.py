"""What every backend must do, with the six members alone."""

from hanzo_recall.plugins.protocol import RECORDS, VECTOR_INDEX, VECTORS, MemoryBackendPlugin, RecordBackend
from hanzo_recall.testing.suite import Factory, Suite, service_on, started

AWKWARD_TEXT = "marker a\0b 'single' \"double\" \\ \\u0000 %s %_ $1 ]] --; <|endoftext|> 图书馆 🙂\r\n\tend "


class BasicTests(Suite):
    async def test_claims_what_it_has(self, make_backend: Factory) -> None:
        async with started(make_backend) as backend:
            assert isinstance(backend, MemoryBackendPlugin)
            assert isinstance(backend.name, str) and backend.name
            claimed = backend.capabilities
            assert isinstance(claimed, list) and all(isinstance(each, str) for each in claimed)
            assert (RECORDS in claimed) == isinstance(backend, RecordBackend)
            assert VECTORS not in claimed or RECORDS in claimed
            assert VECTOR_INDEX not in claimed or VECTORS in claimed

    async def test_starts_and_stops_repeatedly(self, make_backend: Factory) -> None:
        backend = make_backend()
        await backend.shutdown()
        for count in 1, 2:
            await backend.initialize()
            try:
                await backend.initialize()
                await backend.store_memory(f"kettle {count}", {})
                assert len(await backend.retrieve_memory("kettle")) == count
            finally:
                await backend.shutdown()
            await backend.shutdown()

    async def test_keeps_text_and_metadata_across_a_restart(self, make_backend: Factory) -> None:
        metadata = {"n": 2**53 + 1, "nested": {"list": [1.5, None, True]}, "it's": AWKWARD_TEXT}
        async with started(make_backend) as backend:
            assert await backend.retrieve_memory("marker") == []
            stored = await backend.store_memory(AWKWARD_TEXT, metadata)
        async with started(make_backend) as backend:
            [found] = await backend.retrieve_memory("marker")
        assert isinstance(stored, str)
        assert (found["id"], found["content"], found["metadata"]) == (stored, AWKWARD_TEXT, metadata)

    async def test_retrieves_the_best_first_up_to_the_limit(self, make_backend: Factory) -> None:
        texts = ["winter tyres", "winter coat", "winter sourdough starter", "winter boots"]
        async with started(make_backend) as backend:
            assert len({await backend.store_memory(text, {}) for text in texts}) == len(texts)
            assert len(await backend.retrieve_memory("winter", 2)) == 2
            found = await backend.retrieve_memory("winter sourdough starter")
        assert found[0]["content"] == "winter sourdough starter"
        scores = [each.get("score", 0) for each in found]
        assert scores == sorted(scores, reverse=True)

    async def test_a_query_is_only_text(self, make_backend: Factory) -> None:
        async with started(make_backend) as backend:
            await backend.store_memory("the blue-green rollout", {})
            for query in "blue-green AND rollout", "what's c++?", '"', "'", "*", "(", "\\", "%", AWKWARD_TEXT:
                assert {each["content"] for each in await backend.retrieve_memory(query)} <= {"the blue-green rollout"}

    async def test_serves_as_the_sole_backend(self, make_backend: Factory) -> None:
        long = ("filler words here " * 6_000)[:99_990] + " quillwort"
        async with service_on(make_backend) as service:
            stored = await service.store_memory(long, {"source": "chat"})
            [found] = await service.retrieve_memory("quillwort")
        assert (found["id"], found["content"], found["metadata"]) == (stored, long, {"source": "chat"})
