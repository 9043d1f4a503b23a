"""Replies and failures as HTTP responses."""

import logging
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response

from hanzo_recall import errors
from hanzo_recall.access.guard import OUTAGE

log = logging.getLogger(__name__)

_STATUSES = {
    errors.InvalidInput: 400,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.BackendError: 503,
    errors.RecallError: 409,
}


def json_response(reply: Mapping[str, Any], status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(reply), status, headers, "application/json")


def failure(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_response({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, errors.Conflict):
        return json_response({"error": str(error), "present": error.present}, 409)
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return json_response({"error": str(error)}, status)
    return json_response({"error": f"Unexpected {type(error).__name__}. The server's log has the cause."}, 500)


def outage(error: errors.RecallError) -> HTTPException:
    """A 503 for an unauthenticated caller. The cause may name paths and addresses, so it is only logged."""
    log.warning("%s", error)
    return HTTPException(503, OUTAGE, {"Retry-After": "1"})
