"""Keeping credentials out of what an operation saves."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from hanzo_recall.model.credentials import redacted_fields
from hanzo_recall.service.operation import Operation, check

P = ParamSpec("P")
R = TypeVar("R")


def redacting(method: Callable[P, Coroutine[Any, Any, R]]) -> Callable[P, Coroutine[Any, Any, R]]:
    """Goes under `@operation`. The reply gets `redacted`: the arguments in which a credential was replaced."""

    @wraps(method)
    async def redacted(service: Any, /, **arguments: Any) -> Any:
        arguments, changed = redact_arguments(method, arguments) if service.config.redact else (arguments, [])
        reply = await cast(Operation, method)(service, **arguments)
        return {**reply, "redacted": changed} if changed else reply

    return cast(Callable[P, Coroutine[Any, Any, R]], redacted)


def redact_arguments(method: Callable[..., Any], arguments: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Checked arguments without their credentials, and the names of those that changed."""
    changed = redacted_fields(arguments)
    # Redaction can make two tags equal, or a text longer, so the result is checked again.
    return (check(method, arguments | changed) if changed else arguments), list(changed)
