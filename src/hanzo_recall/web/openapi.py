"""The OpenAPI description, made from the operations' own signatures and docstrings."""

import inspect
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from hanzo_recall.plugins.installing import DISTRIBUTION
from hanzo_recall.service.operation import arguments_of
from hanzo_recall.web.api import OPERATIONS, READINGS

_FAILURES = {
    400: "An argument is malformed, or past a limit.",
    401: "The token is missing, wrong or revoked.",
    403: "The token may not do this, or the Origin is foreign.",
    404: "No such memory, as far as the token may see.",
    409: "The server's backends or config do not allow it.",
    413: "The body is too large.",
    421: "The Host is not one of the server's names.",
    429: "Too many requests; see Retry-After.",
    503: "The storage did not answer. The same call may work later.",
}
_FAILURE = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}


def description() -> dict[str, Any]:
    paths = {f"/api/{run.__name__}": {"post": _described(run) | _taking(run)} for run in OPERATIONS}
    paths |= {f"/api/{run.__name__}": {"get": _described(run, media)} for run, media in READINGS.items()}
    failures = {
        str(status): {"description": text, "content": {"application/json": {"schema": _FAILURE}}}
        for status, text in _FAILURES.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": DISTRIBUTION, "version": version(DISTRIBUTION)},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "responses": failures},
    }


def _described(run: Callable[..., Any], media: str = "application/json") -> dict[str, Any]:
    success = {"description": "The reply.", "content": {media: {"schema": {"type": "object"}}}}
    failures = {str(status): {"$ref": f"#/components/responses/{status}"} for status in _FAILURES}
    return {"operationId": run.__name__, "description": inspect.getdoc(run), "responses": {"200": success, **failures}}


def _taking(run: Callable[..., Any]) -> dict[str, Any]:
    schema = arguments_of(run).model_json_schema()
    for each in schema["properties"].values():
        del each["title"]
        if each.get("default") is None:
            each.pop("default", None)
    return {"requestBody": {"required": "required" in schema, "content": {"application/json": {"schema": schema}}}}
