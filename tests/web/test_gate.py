import pytest

from hanzo_recall.access import tokens
from hanzo_recall.errors import InvalidInput
from hanzo_recall.web import rate
from hanzo_recall.web.gate import BODY_BYTES
from hanzo_recall.web.hosts import Hosts
from tests.web.harness import Api, http_server, new_token


def test_every_path_with_data_needs_a_token(shared, api):
    paths = [*Api(shared.url).send("GET", "/openapi.json").json()["paths"], "/mcp", "/mcp/", "/elsewhere", "/sign-in"]
    for stranger in Api(shared.url), Api(shared.url, api.token[:-1] + "x"):
        for path in paths:
            response = stranger.send("POST", f"{path}?token={api.token}", json={})
            assert (response.status_code, response.headers["www-authenticate"][:6]) == (401, "Bearer"), path
    assert Api(shared.url).send("GET", "/health").json() == {"status": "ok"}


def test_revoking_takes_effect_on_the_next_request(shared):
    api = shared.api("short-lived")
    api.remember("before")
    shared.run(lambda store: tokens.revoke(store, "short-lived"))
    assert [api.post("recall").status_code, api.send("POST", "/mcp", json={}).status_code] == [401, 401]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9", "Origin": "http://[::1]:9"}, 200),
        ({"Host": "Memory.Example.com", "Origin": "https://memory.example.com"}, 200),
        ({"Origin": "https://memory.example.com"}, 200),
        ({"Host": "other.example"}, 421),
        ({"Host": "other.example", "Origin": "http://other.example"}, 421),
        ({"Host": "localhost.other.example"}, 421),
        ({"Host": "other.example@localhost"}, 421),
        ({"Host": "["}, 421),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "https://memory.example.com.other.example"}, 403),
        ({"Origin": "http://localhost:9"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(api, headers, status):
    assert [api.send("GET", path, headers).status_code for path in ("/api/whoami", "/")] == [status, status]
    assert status == 200 or api.send("POST", "/mcp", headers, json={}).status_code == status


def test_the_checks_and_the_rate_hold_on_every_address():
    token, other = new_token("busy"), new_token("quiet")
    with http_server("--host", "0.0.0.0", "--rate", 1) as url:
        busy, quiet = (Api(url.replace("0.0.0.0", "127.0.0.1"), each) for each in (token, other))
        assert busy.send("GET", "/api/whoami", {"Host": "other.example"}).status_code == 421
        assert busy.send("GET", "/api/whoami", {"Origin": "http://other.example"}).status_code == 403
        for caller, allowed in (busy, 200), (Api(busy.url, "wrong"), 401):
            answers = (caller.post("status") for _ in range(200))
            refused = next(answer for answer in answers if answer.status_code != allowed)
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert quiet.call("status")["memories"] == 0


def test_an_allowed_host_is_one_name():
    for bad in "*", "*.example.com", "":
        with pytest.raises(InvalidInput):
            Hosts("127.0.0.1", [bad])


def test_a_rate_allows_a_burst_and_then_its_pace(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(rate, "monotonic", lambda: now[0])
    limit = rate.RateLimit(4)
    assert sum(not limit.wait("one") for _ in range(100)) == 40
    now[0] = 2
    assert sum(not limit.wait("one") for _ in range(100)) == 8


@pytest.mark.parametrize("path", ["/api/remember", "/mcp"])
def test_a_large_body_is_refused_whether_or_not_its_length_is_stated(api, path):
    body = b" " * (BODY_BYTES + 1)
    for content in body, iter([body]):
        response = api.send("POST", path, content=content)
        assert (response.status_code, "4,194,304" in response.json()["error"]) == (413, True)


def test_the_largest_memory_fits(api):
    assert api.remember("🐝" * 100_000, metadata={"text": "x" * 60_000})
