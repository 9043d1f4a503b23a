"""The YAML at the top of a note."""

import re
from typing import Any

import yaml

CHARS = 16_000
DEPTH = 16

_BLOCK = re.compile(rf"\s{{0,10}}---[ \t]*\n(.{{0,{CHARS}}}?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads only JSON's kinds of values, so that `no`, `010` and `12:30` stay the text that they are."""

    yaml_implicit_resolvers: dict[str, Any] = {}  # noqa: RUF012


for _kind, _pattern in {
    "bool": "true|false|True|False",
    "int": "-?(?:0|[1-9][0-9]{0,17})",
    "float": r"-?(?:0|[1-9][0-9]{0,17})\.[0-9]{0,16}[1-9]",
    "null": "null|~|",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"(?:{_pattern})$"), None)


def split(text: str) -> tuple[dict[str, Any], int]:
    """The front matter, and where the body starts. What is not plain, valid YAML counts as body."""
    block = _BLOCK.match(text)
    try:
        if block and _is_plain(block[1]) and isinstance(fields := yaml.load(block[1], _Loader) or {}, dict):
            return {str(name): value for name, value in fields.items()}, block.end()
    except (yaml.YAMLError, ValueError):
        pass
    return {}, 0


def _is_plain(text: str) -> bool:
    """No aliases, which can multiply a few lines into gigabytes, no tags, and no deep nesting."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > DEPTH or isinstance(event, yaml.AliasEvent) or getattr(event, "tag", None):
            return False
    return True
