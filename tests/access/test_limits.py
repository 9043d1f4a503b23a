"""What one token may store, and how large a reply over HTTP may be."""

import json
from functools import partial

import pytest
from starlette.requests import Request

from hanzo_recall.access import tokens
from hanzo_recall.access.guard import Usage
from hanzo_recall.errors import InvalidInput
from hanzo_recall.model import limits
from hanzo_recall.web import api
from hanzo_recall.web.gate import Visitor


async def test_a_full_token_is_refused_until_it_purges(service, monkeypatch):
    monkeypatch.setattr(limits, "TOKEN_BYTES", 10_000)
    store = await service.store()
    one, two = [(await tokens.create(store, name, write=["team"]))[0].view(service) for name in ("one", "two")]
    saved = [(await one.remember(f"{n} " + "word " * 550, scope="team"))["id"] for n in range(3)]
    theirs = (await two.remember("short", scope="team"))["id"]
    for call in (
        one.remember("more " * 550),
        one.update(saved[0], metadata={"padding": "x" * 3000}),
        one.update(theirs, metadata={"padding": "x" * 3000}),
    ):
        with pytest.raises(InvalidInput, match="over 10,000 bytes"):
            await call
    assert (await service.status())["memories"] == 4
    await two.remember("more " * 550)
    assert await one.forget([*saved, theirs]) == await one.restore([*saved, theirs]) == {"count": 4}
    await one.forget(saved, purge=True)
    await one.remember("more " * 550)


async def recall_over_http(service, **arguments):
    async def receive():
        return {"type": "http.request", "body": json.dumps(arguments).encode()}

    [recall] = [route.endpoint for route in api.routes() if route.path == "/api/recall"]
    return json.loads((await recall(Request({"type": "http", "user": Visitor(service, {})}, receive))).body)


async def test_a_reply_past_the_limit_is_refused(service, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 20_000)
    await service.remember_many([{"content": f"{n} " + "word " * 2000} for n in range(3)])
    ask = partial(recall_over_http, service)
    with pytest.raises(InvalidInput, match=r"over 20,000 bytes.*limit"):
        await ask(whole=True)
    assert len((await ask(whole=True, limit=1))["memories"]) == 1
    assert len((await ask())["memories"]) == 3


async def test_a_large_reply_is_refused_before_all_of_it_is_read(service, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 100_000)
    await service.remember_many([{"content": f"{n} " + "word " * 400} for n in range(300)])
    token, _ = await tokens.create(await service.store(), "one", read=["*"])
    with pytest.raises(InvalidInput, match="over 100,000 bytes"):
        await recall_over_http(token.view(service, usage := Usage()), whole=True, limit=300)
    assert usage.chars < 2 * limits.REPLY_BYTES
    assert len((await recall_over_http(token.view(service), whole=True, limit=45))["memories"]) == 45
