"""An operation's arguments are declared once, in its method's signature.

The checks, the tools' schemas, the command line's options and the HTTP API all come from there.
"""

import inspect
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from hanzo_recall.errors import InvalidInput, NotFound
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.fields import BLANK_IS_ABSENT, describe
from hanzo_recall.notices import Outage, gathering

P = ParamSpec("P")
R = TypeVar("R", bound=Mapping[str, Any])
Reply = dict[str, Any]
Operation = Callable[..., Coroutine[Any, Any, Mapping[str, Any]]]

in_operation = ContextVar("in_operation", default=False)

# Notices can name files, addresses and counts, so callers who are not admins get this in their place.
_GENERIC_NOTICE = "The server has a problem, so this answer may be incomplete or out of date. Ask whoever runs it."


def operation(method: Callable[P, Coroutine[Any, Any, R]]) -> Callable[P, Coroutine[Any, Any, R]]:
    """Check the arguments, where None means "not given", and add any notices to the reply or the error."""
    code = inspect.unwrap(method).__code__
    positional = code.co_varnames[1 : code.co_argcount]

    @wraps(method)
    async def checked(service: Any, /, *values: Any, **named: Any) -> Mapping[str, Any]:
        if len(values) > len(positional):
            raise TypeError(f"{method.__name__}() takes only {', '.join(positional)} by position")
        arguments = check(checked, {**dict(zip(positional, values, strict=False)), **named})
        service.caller = service.caller.refreshed()
        entered = in_operation.set(True)
        with gathering() as notices:
            try:
                reply = await cast(Operation, method)(service, **arguments)
            except NotFound as error:
                # The memory may exist in a scope whose backend is down, and the notices say so.
                if notices:
                    raise NotFound(" ".join([str(error), *_visible_to(service.caller, notices)])) from error
                raise
            finally:
                in_operation.reset(entered)
        if not notices:
            return reply
        # An operation that calls another one passes on that one's notices too.
        lines = [*reply.get("notices", ()), *_visible_to(service.caller, notices)]
        return {**reply, "notices": list(dict.fromkeys(lines))}

    return cast(Callable[P, Coroutine[Any, Any, R]], checked)


def _visible_to(caller: Caller, notices: list[str]) -> list[str]:
    if caller.admin:
        return notices
    return [Outage(_GENERIC_NOTICE) if any(isinstance(text, Outage) for text in notices) else _GENERIC_NOTICE]


def check(method: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The operation's arguments, validated and with their defaults. Raises `InvalidInput`."""
    model = arguments_of(method)
    present = {name: value for name, value in given.items() if value is not None}
    for name in [name for name, value in present.items() if value == "" and name in model.model_fields]:
        if BLANK_IS_ABSENT in model.model_fields[name].metadata:
            del present[name]
    try:
        return model.model_validate(present).__dict__
    except ValidationError as error:
        raise InvalidInput(describe(error, list(model.model_fields))) from error


def check_each(method: Callable[..., Any], items: Sequence[Mapping[str, Any]], name: str) -> list[dict[str, Any]]:
    """`check` for each item of the list argument `name`. An error says which item it is about."""
    checked = []
    for at, item in enumerate(items):
        try:
            checked.append(check(method, item))
        except InvalidInput as error:
            raise InvalidInput(f"{name}.{at}: {error}") from error
    return checked


@cache
def arguments_of(method: Callable[..., Any]) -> type[BaseModel]:
    """A pydantic model of the signature. It is built on first use, so a command pays only for the one it runs."""
    fields: dict[str, Any] = {
        each.name: (_without_none(each.annotation), ... if each.default is each.empty else each.default)
        for each in list(inspect.signature(method).parameters.values())[1:]
    }
    return create_model(method.__name__, __config__=ConfigDict(extra="forbid"), **fields)


def schema_of(method: Callable[..., Any]) -> dict[str, Any]:
    """A JSON Schema in which each property has one plain type, since some clients reject any other."""
    schema = arguments_of(method).model_json_schema()
    properties = {name: _plain(each) for name, each in schema["properties"].items()}
    return {"type": "object", "properties": properties} | ({"required": r} if (r := schema.get("required")) else {})


def _without_none(annotation: Any) -> Any:
    """`X` for `X | None`."""
    options: tuple[Any, ...] = getattr(annotation, "__args__", ())
    return options[0] if len(options) == 2 and options[1] is type(None) else annotation


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    plain = {key: schema[key] for key in ("type", "enum", "properties") if key in schema}
    return plain | ({"items": _plain(schema["items"])} if "items" in schema else {})
