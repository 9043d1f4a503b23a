import json

import pytest

from tests.harness import cli, cli_json, contents
from tests.web.harness import Api, http_agent


def test_a_memory_from_start_to_end(api):
    note = api.remember("The office opens at 8", tags=["hours"])
    assert api.call("update", id=note, content="The office opens at 9")["history"][0]["content"].endswith("8")
    assert contents(api.call("recall", query="when does the office open?")) == ["The office opens at 9"]
    assert api.call("overview")["tags"] == {"hours": 1}
    assert api.call("forget", ids=[note]) == {"count": 1}
    assert api.post("get", id=note).status_code == 404
    assert api.call("restore", ids=[note]) == {"count": 1}
    assert api.send("POST", "/api/status").json()["memories"] == 1


def test_a_move_is_held_to_the_tokens_scopes(shared):
    one, two = shared.api(), shared.api()
    note = one.remember("moving")
    scope = one.call("get", id=note)["scope"]
    assert two.call("move", scope=scope, to="private")["count"] == 0
    assert one.post("move", scope="private", to="board").status_code == 403
    assert one.call("move", scope="private", to="session")["count"] == 1
    assert contents(one.call("recall", scope="session")) == ["moving"]


def test_a_blank_filter_clears_and_exports_nothing(api):
    api.remember("tagged", tags=["a"])
    api.remember("plain")
    for blank in "", " ", [], [""]:
        assert api.post("clear", scope="private", tags=blank, purge=True).status_code == 400
        assert api.post("clear", scope=blank, purge=True).status_code == 400
    for query in "tags=", "scope=", "tags=a&tags=", "tag=a":
        assert api.send("GET", f"/api/export?{query}").status_code == 400
    assert json.loads(api.send("GET", "/api/export?scope=private&tags=a").text)["content"] == "tagged"
    assert contents(api.call("recall")) == ["plain", "tagged"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_sdk_client_is_held_to_its_token(shared, mode):
    one, two = shared.api(), shared.api()
    async with http_agent(one, mode=mode) as first, http_agent(two, mode=mode) as second:
        note = (await first.call("remember", content="only for the first"))["id"]
        assert contents(await first.call("recall", query="first")) == ["only for the first"]
        assert contents(await second.call("recall", query="first", scope="*")) == []
        assert "No memory has the id" in await second.error("get", id=note)
        assert "admin" in await second.error("backends", action="disable", name="sqlite")
    assert one.call("get", id=note)["content"] == "only for the first"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not JSON"),
        (b"[]", 400, "JSON object"),
        (b"\xff", 400, "not JSON"),
        (b'{"content": "\\ud800"}', 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (b"{}", 400, "content: is required"),
        (b'{"content": "x", "service": 1, "self": 1}', 400, "not a known name"),
        (b'{"content": "x", "supersedes": ["nothing"]}', 404, "No memory"),
        (b'{"content": "x", "scope": "board"}', 403, "may not write"),
    ],
    ids=range(9),
)
def test_a_failure_names_its_cause(api, body, status, cause):
    response = api.send("POST", "/api/remember", content=body)
    assert (response.status_code, cause in response.json()["error"]) == (status, True)
    assert api.call("status")["memories"] == 0


def test_an_export_has_only_the_tokens_memories_and_imports_again(shared, api, tmp_path):
    shared.api().remember("someone else's")
    texts = [f"{at} " + "long text " * 3_000 for at in range(5)]
    for text in texts:
        api.remember(text)
    exported = api.send("GET", "/api/export").text
    assert [json.loads(line)["content"] for line in exported.splitlines()] == texts
    (tmp_path / "out.jsonl").write_text(exported)
    cli("import", tmp_path / "out.jsonl")
    assert cli_json("status")["memories"] == 5


def test_the_description_comes_from_the_signatures(shared):
    paths = Api(shared.url).send("GET", "/openapi.json").json()["paths"]
    schema = paths["/api/remember"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert (schema["required"], schema["properties"]["content"]["maxLength"]) == (["content"], 100_000)
    assert {"/api/recall", "/api/export", "/api/backends"} < paths.keys()
    for path, methods in paths.items():
        [content] = next(iter(methods.values()))["responses"]["200"]["content"].values()
        assert "$ref" in content["schema"] or path == "/api/export"


def test_a_batch_is_saved_whole_or_not_at_all(api):
    assert api.post("remember_many", memories=[{"content": "a"}, {"content": "b", "scope": "board"}]).status_code == 403
    assert api.call("status")["memories"] == 0
    saved = api.call("remember_many", memories=[{"content": "a"}, {"content": "b"}])["saved"]
    assert [api.call("get", id=each["id"])["content"] for each in saved] == ["a", "b"]


def test_long_replies_are_shortened_unless_asked_for_whole(api):
    text = "word " * 4_000
    note = api.remember(text)
    assert api.call("update", id=note, content=f"new {text}")["cut"]
    assert api.call("get", id=note)["history"][0]["cut"]
    assert api.call("get", id=note, whole=True)["history"][0]["content"] == text
    assert api.call("recall")["memories"][0]["cut"]
    assert contents(api.call("recall", whole=True)) == [f"new {text}"]


def test_schemathesis_finds_no_server_error_and_nothing_undescribed(shared):
    schemathesis = pytest.importorskip("schemathesis", reason="install the `browser` dependency group")
    from hypothesis import given, settings
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi import checks

    api = shared.api(write=["fuzzed/*"])
    for text in "alpha beta", "图书馆", "0":
        api.call("update", id=api.remember(text), content=f"{text} edited")
    wanted = [not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]
    statuses = set()
    for found in schemathesis.openapi.from_url(f"{shared.url}/openapi.json").get_all_operations():
        for mode in schemathesis.GenerationMode if found.ok().body else [schemathesis.GenerationMode.POSITIVE]:

            @settings(max_examples=20)
            @given(found.ok().as_strategy(generation_mode=mode))
            def answers(case):
                response = case.call(headers={"Authorization": f"Bearer {api.token}"})
                case.validate_response(response, checks=wanted)
                statuses.add(response.status_code)

            answers()
    assert {200, 400, 404} <= statuses


def test_a_wrong_path_or_method_says_where_to_look(api):
    for response, status in (api.post("nope"), 404), (api.send("GET", "/api/recall"), 405):
        assert (response.status_code, "/openapi.json" in response.json()["error"]) == (status, True)
