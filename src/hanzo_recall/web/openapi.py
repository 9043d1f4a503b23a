"""The OpenAPI description, made from the operations' own signatures and docstrings."""

import inspect
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from hanzo_recall.plugins.installing import DISTRIBUTION
from hanzo_recall.service import MemoryService
from hanzo_recall.service.operation import arguments_of
from hanzo_recall.web.api import GET_ROUTES, OPERATIONS

_JSON = "application/json"
_FAILURES = {
    400: "An argument is malformed, or past a limit.",
    401: "The token is missing, wrong or revoked.",
    403: "The token may not do this, or the Origin is foreign.",
    404: "No such memory, as far as the token may see.",
    409: "The server's backends or config do not allow it, or the memory has changed since `if_version`.",
    413: "The body is too large.",
    421: "The Host is not one of the server's names.",
    429: "Too many requests; see Retry-After.",
    503: "The storage did not answer. The same call may work later.",
}
_FAILURE = {
    "type": "object",
    "properties": {"error": {"type": "string"}, "present": {"type": "object"}},
    "required": ["error"],
}


def description() -> dict[str, Any]:
    replies: dict[Callable[..., Any], tuple[str, Any]] = {
        **{run: (_JSON, run.__annotations__["return"]) for run in OPERATIONS},
        **GET_ROUTES,
    }
    schemas, shared = TypeAdapter.json_schemas(
        [(run, "validation", TypeAdapter(result)) for run, (_, result) in replies.items()],
        ref_template="#/components/schemas/{model}",
    )
    paths = {}
    for run, (media, _) in replies.items():
        described = _described(run, {media: {"schema": schemas[run, "validation"]}})
        paths[f"/api/{run.__name__}"] = {"get": described} if run in GET_ROUTES else {"post": described | _body(run)}
    failures = {
        str(status): {"description": text, "content": {_JSON: {"schema": _FAILURE}}}
        for status, text in _FAILURES.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": DISTRIBUTION, "version": version(DISTRIBUTION)},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": failures,
            "schemas": shared["$defs"],
        },
    }


def _described(run: Callable[..., Any], content: dict[str, Any]) -> dict[str, Any]:
    success = {"description": "The reply.", "content": content}
    failures = {str(status): {"$ref": f"#/components/responses/{status}"} for status in _FAILURES}
    return {"operationId": run.__name__, "description": inspect.getdoc(run), "responses": {"200": success, **failures}}


def _body(run: Callable[..., Any]) -> dict[str, Any]:
    schema = _arguments(run)
    return {"requestBody": {"required": "required" in schema, "content": {_JSON: {"schema": schema}}}}


def _arguments(run: Callable[..., Any]) -> dict[str, Any]:
    schema = arguments_of(run).model_json_schema()
    for each in schema["properties"].values():
        del each["title"]
        if each.get("default") is None:
            each.pop("default", None)
    if run in (MemoryService.get, MemoryService.update):
        schema["properties"]["whole"] = {"type": "boolean", "default": False}
    if run is MemoryService.remember_many:
        schema["properties"]["memories"]["items"] = _arguments(MemoryService.remember)
    return schema
