"""The OpenAI-compatible embedder."""

import pytest

from hanzo_recall.embedding import openai
from tests.embedding.stand_ins import OTHERS, SHRIMP, eventually, nearest, save_without_vectors, service_with
from tests.harness import contents
from tests.servers.process import free_port

KEY = "sk-very-secret"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(openai, "PAUSES", (0, 0))


@pytest.mark.parametrize("path", ["", "/v1/", "/v1/embeddings?api-version=1"])
async def test_it_finds_by_meaning_in_batches(endpoint, monkeypatch, path):
    monkeypatch.setenv("KEY", KEY)
    await save_without_vectors([SHRIMP, *OTHERS, "It rained"])
    settings = {"api_key": "${KEY}", "batch_size": 2, "query_prefix": "q: ", "document_prefix": "d: "}
    async with service_with(url=endpoint.url + path, model="mini", **settings) as service:
        assert await service.meaning.catch_up() == 5
        assert [len(body["input"]) for _, _, body in endpoint.requests] == [1, 2, 2, 1]
        assert f"d: {SHRIMP}" in endpoint.requests[-1][2]["input"]
        assert await nearest(service, "seafood allergy") == [SHRIMP]
    _, headers, body = endpoint.requests[-1]
    assert headers["Authorization"] == f"Bearer {KEY}"
    assert body == {"model": "mini", "input": ["q: seafood allergy"], "encoding_format": "float"}


async def test_passing_faults_are_tried_again(endpoint):
    endpoint.faults = [(429, b"", {"Retry-After": "0"}), (503, b"", {})]
    async with service_with(url=endpoint.url, model="mini") as service:
        assert "notices" not in await service.remember(SHRIMP)
        assert (await service.meaning.status())["embedded"] == 1


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ((401, f"Incorrect key {KEY[:7]}".encode(), {}), "api_key"),
        ((404, f"no model for {KEY}".encode(), {}), "no model for"),
        ((503, b"", {}), "503"),
        ((200, b"<html>", {}), "did not answer with embeddings"),
        ((200, b'{"data": []}', {}), "one vector"),
        ((200, b'{"data": [{"embedding": [NaN, 1]}]}', {}), "one vector"),
        ((200, b'{"data": [{"embedding": [0, 0]}]}', {}), "one vector"),
    ],
)
async def test_an_outage_is_told_without_secrets_and_made_good(endpoint, quick, fault, said):
    endpoint.faults = [fault] * 100
    async with service_with(url=f"{endpoint.url}?key={KEY}", model="mini", api_key=KEY) as service:
        [notice] = (await service.remember(SHRIMP))["notices"]
        assert said in notice
        assert KEY[:7] not in notice + str(await service.status())
        assert contents(await service.recall("shrimp")) == [SHRIMP]
        endpoint.faults.clear()

        async def found():
            return contents(await service.recall("seafood allergy")) == [SHRIMP]

        await eventually(found)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"url": "localhost:11434", "model": "m"}, "not a web address"),
        ({"url": "http://127.0.0.1:{port}"}, "embedding.model is required"),
        ({"url": "http://127.0.0.1:{port}", "model": "m", "api_key": f"{KEY}é"}, "Copy the key again"),
        ({"url": f"http://me:{KEY}@127.0.0.1:{{port}}", "model": "m"}, "did not answer"),
    ],
)
async def test_bad_settings_are_named(extra, settings, said):
    async with service_with(**settings | {"url": settings["url"].format(port=free_port())}) as service:
        [notice] = (await service.remember(SHRIMP))["notices"]
    assert said in notice
    assert KEY not in notice


async def test_a_frozen_endpoint_does_not_hold_a_save(endpoint):
    async with service_with(url=endpoint.url, model="mini", timeout=0.5) as service:
        await eventually(lambda: service.meaning.of_memories(["ready"]))
        endpoint.awake.clear()
        assert "meaning is off" in (await service.remember(SHRIMP))["notices"][0]
        assert contents(await service.recall("shrimp")) == [SHRIMP]


async def test_a_refused_text_does_not_hold_up_the_others(endpoint):
    endpoint.refused = "cello"
    await save_without_vectors([SHRIMP, *OTHERS])
    async with service_with(url=endpoint.url, model="mini") as service:
        assert await service.meaning.catch_up() == 3
        assert "notices" not in await service.recall("seafood allergy")
        assert "off for this text" in (await service.remember("A cello has four strings"))["notices"][0]
        endpoint.refused = ""
        assert "off for now" in (await service.remember("Now it refuses all"))["notices"][0]


@pytest.mark.parametrize("shape", [lambda row: row[::-1], lambda row: row[:200]], ids=["same size", "other size"])
async def test_another_model_behind_the_same_name_is_noticed(endpoint, quick, monkeypatch, shape):
    monkeypatch.setattr("hanzo_recall.embedding.encoder.RECHECK_SECONDS", 0)
    async with service_with(url=endpoint.url, model="mini") as service:
        for text in SHRIMP, *OTHERS:
            await service.remember(text)
    async with service_with(url=endpoint.url, model="mini") as service:
        assert await service.meaning.catch_up() == 0
        endpoint.shape = shape
        assert "now another model" in (await service.remember("It rained"))["notices"][0]
        assert await service.meaning.catch_up() == 5
        assert await nearest(service, "seafood allergy") == [SHRIMP]


@pytest.mark.parametrize("said", [b"Value 'float' for argument 'encoding_format' is not valid", b"Extra inputs"])
async def test_an_endpoint_that_refuses_the_encoding_format_is_asked_without_it(endpoint, monkeypatch, said):
    async with service_with(url=endpoint.url, model="mini") as service:
        await service.remember(SHRIMP)
    answer = endpoint.answer
    monkeypatch.setattr(endpoint, "answer", lambda *it: (400, said, {}) if b"encoding_format" in it[1] else answer(*it))
    endpoint.requests.clear()
    async with service_with(url=endpoint.url, model="mini") as service:
        assert "notices" not in await service.remember(OTHERS[0])
        assert await nearest(service, "seafood allergy") == [SHRIMP]
    bodies = [body for _, _, body in endpoint.requests]
    assert sum("encoding_format" in body for body in bodies) == 1
    assert not any(SHRIMP in body["input"] for body in bodies)
