"""The types of arguments, with their limits and the loose spellings that clients send."""

import json
from datetime import date
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationError, WithJsonSchema

from hanzo_recall.model import limits, times
from hanzo_recall.model.memory import Link


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; give some text")
    return text


def _one_scope(name: str) -> str:
    if name == "*" or name.endswith("/*"):
        raise ValueError(f"{name!r} stands for many scopes; name the one to write to")
    return name


def decode_json(value: Any) -> Any:
    """Some clients send a list or an object as JSON inside a string."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def _one_or_many(value: Any) -> Any:
    """A single value stands for a list of one."""
    decoded = decode_json(value)
    if isinstance(decoded, str | dict | int):
        return [] if decoded == "" else [value]
    return decoded


def _no_blanks(items: Any) -> Any:
    """A blank filter, as from an unset variable, would select more than was meant."""
    if isinstance(items, list | tuple | set) and not (items and all(str(item).strip() for item in items)):
        raise ValueError("is empty or has a blank item, so nothing was done; give a name in each place")
    return items


def split_commas(value: Any) -> Any:
    """`a,b` as a list. Blank items stay, so that a strict filter can refuse them."""
    value = decode_json(value)
    return value.split(",") if isinstance(value, str) else value


def _stripped_and_distinct(items: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, items))))


def _json_object(value: Any) -> dict[str, Any]:
    value = {} if value == "" else decode_json(value)
    if not isinstance(value, dict):
        raise ValueError('must be a JSON object, such as {"source": "chat"}')
    # Depth is checked level by level, since recursion could overflow the stack on the input that this refuses.
    level: list[Any] = [value]
    for _ in range(limits.METADATA_DEPTH):
        inner = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for children in inner for child in children if isinstance(child, dict | list | tuple)]
        if not level or len(level) > limits.METADATA_BYTES:
            break
    if level:
        raise ValueError(f"nests deeper than {limits.METADATA_DEPTH} levels; flatten it")
    try:
        data = json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        raise ValueError(f"must hold only JSON values: {error}") from None
    if len(data) > limits.METADATA_BYTES:
        raise ValueError(f"is over {limits.METADATA_BYTES:,} bytes; put long text in the content")
    return dict(json.loads(data))


def _link(value: Any) -> Link:
    link = {"id": value} if isinstance(value, str) else value
    if isinstance(link, dict) and link.keys() <= {"id", "type"}:
        parts = link.get("id"), link.get("type", "related")
        if all(isinstance(p, str) and p.isprintable() and 0 < len(p) <= limits.NAME_CHARS for p in parts):
            return {"id": str(parts[0]), "type": str(parts[1])}
    raise ValueError('a link looks like {"id": "ID", "type": "related"}')


_STRING_SCHEMA = WithJsonSchema({"type": "string"})

BLANK_IS_ABSENT = object()
"""Marks a type that has no empty value. Some clients send "" for each argument that they do not mean to give."""

Content = Annotated[str, Field(max_length=limits.CONTENT_CHARS), AfterValidator(_not_blank)]
Query = Annotated[str, Field(max_length=limits.QUERY_CHARS, coerce_numbers_to_str=True)]
Text = Annotated[str, Field(max_length=limits.NAME_CHARS, coerce_numbers_to_str=True)]
Name = Annotated[Text, AfterValidator(_not_blank), BLANK_IS_ABSENT]
Scope = Annotated[Name, AfterValidator(_one_scope)]
Limit = Annotated[int, Field(ge=1, le=limits.RESULTS), BLANK_IS_ABSENT]

Version = Annotated[int, Field(ge=1), BLANK_IS_ABSENT]
# A validated time is always canonical text; `date` is there for callers in Python.
Time = Annotated[
    str | date, PlainValidator(lambda value: times.canonical(value, local=True)), _STRING_SCHEMA, BLANK_IS_ABSENT
]
EndTime = Annotated[
    str | date,
    PlainValidator(lambda v: times.canonical(v, end_of_day=True, local=True)),
    _STRING_SCHEMA,
    BLANK_IS_ABSENT,
]
TimeOrBlank = Annotated[
    str | date, PlainValidator(lambda v: "" if v == "" else times.canonical(v, local=True)), _STRING_SCHEMA
]

_Names = Annotated[list[Text], AfterValidator(_stripped_and_distinct)]
Tags = Annotated[_Names, Field(max_length=limits.TAGS), BeforeValidator(split_commas)]
Ids = Annotated[_Names, Field(max_length=limits.IDS), BeforeValidator(split_commas)]
Subjects = Annotated[list[Annotated[Text, Field(min_length=1)]], Field(min_length=1, max_length=limits.TAGS + 1)]
Phrasings = Annotated[list[Query], Field(max_length=limits.PHRASINGS), BeforeValidator(_one_or_many)]
_Scopes = Annotated[
    str | list[Query],
    BeforeValidator(_one_or_many),
    AfterValidator(lambda names: _scope_list(list(names))),
    _STRING_SCHEMA,
]
Scopes = Annotated[_Scopes, BLANK_IS_ABSENT]
# The filters of bulk changes and exports.
StrictTags = Annotated[Tags, BeforeValidator(lambda value: _no_blanks(split_commas(value)))]
StrictScopes = Annotated[_Scopes, AfterValidator(_no_blanks)]
JsonObject = Annotated[dict[str, Any], PlainValidator(_json_object), WithJsonSchema({"type": "object"})]
Contents = Annotated[list[Content], Field(max_length=limits.RESULTS), BeforeValidator(_one_or_many)]
Objects = Annotated[list[dict[str, Any]], Field(max_length=limits.RESULTS), BeforeValidator(_one_or_many)]
_LINK_SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}, "type": {"type": "string"}}}
Links = Annotated[
    list[Annotated[Any, PlainValidator(_link), WithJsonSchema(_LINK_SCHEMA)]],
    Field(max_length=limits.LINKS),
    BeforeValidator(_one_or_many),
]


def _scope_list(names: list[str]) -> list[str]:
    if len(names) > limits.SCOPES or not all(0 < len(name.encode()) <= 4 * limits.NAME_CHARS for name in names):
        raise ValueError(f"give up to {limits.SCOPES:,} scopes, each of 1 to {limits.NAME_CHARS} characters")
    return names


def describe(error: ValidationError, valid: list[str]) -> str:
    """One line for a person or a model. It never repeats the input, which may be long or secret."""
    problems = []
    for each in error.errors(include_url=False)[:5]:
        place = ".".join(str(part)[:60] for part in each["loc"])
        match each["type"]:
            case "extra_forbidden" | "unexpected_keyword_argument":
                problem = f"is not a known name; the valid ones are {', '.join(valid)}"
            case "missing" | "missing_argument":
                problem = "is required"
            case "string_too_long":
                problem = f"is over {each['ctx']['max_length']:,} characters; shorten or split it"
            case "string_unicode":
                problem = "is not valid Unicode; send it as UTF-8"
            case _:
                problem = each["msg"].removeprefix("Value error, ").replace("Input should", "should")
        problems.append(f"{place}: {problem}" if place else problem)
    return ". ".join(problems) + "."
