"""What commands share: their common options, and running a call on the service."""

import asyncio
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import redirect_stdout
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import click

from hanzo_recall.cli.main import config_option, json_option
from hanzo_recall.config import PluginConfig, load_config
from hanzo_recall.model.caller import Caller
from hanzo_recall.model.fields import decode_json, split_commas
from hanzo_recall.service import MemoryService

T = TypeVar("T")
Decorator = Callable[[Callable[..., Any]], Any]

_COMMA_LISTS = ("tags", "ids", "supersedes", "links", "allow_host")

tools_option = click.option(
    "--tools", type=click.Choice(["standard", "unified"]), help="unified offers one `memory` tool with Hanzo's actions."
)


def command(name: str, **settings: Any) -> Callable[[Callable[..., Any]], click.Command]:
    """Declare a command that takes `--config` and `--json`."""
    return lambda function: config_option(json_option(click.command(name, **settings)(function)))


class TextCommand(click.Command):
    """A command whose argument may start with a dash, as "- a bullet" does. Options never contain a space."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        valued = {
            flag for each in self.params if isinstance(each, click.Option) and not each.is_flag for flag in each.opts
        }
        text, others = list[str](), list[str]()
        for before, word in pairwise(["", *args]):
            is_text = re.match(r"-[^=]*\s", word) and before not in valued and "--" not in args
            (text if is_text else others).append(word)
        return super().parse_args(ctx, [*others, "--", *text] if text else args)


def utf8(argument: str) -> str:
    """An argument as text. In an ASCII locale, Python hands over the bytes of other letters undecoded."""
    return argument.encode(errors="surrogateescape").decode(errors="surrogateescape")


def config_file() -> str | None:
    """The value of `--config`."""
    file: str | None = click.get_current_context().meta.get("config")
    return file


def current_config() -> PluginConfig:
    return load_config(config_file())


def new_service(workspace: Path | None = None) -> MemoryService:
    """A service whose project, and whose folder's config, are those of `workspace` or the working directory."""
    return MemoryService(load_config(config_file(), workspace), caller=Caller.working_in(workspace))


def run(call: Callable[[MemoryService], Awaitable[T]]) -> T:
    """Run one call on a service, and close it. What plugins print meanwhile goes to stderr."""

    async def call_and_close() -> T:
        service = new_service()
        try:
            return await call(service)
        finally:
            await service.shutdown()

    with redirect_stdout(sys.stderr):
        return asyncio.run(call_and_close())


def options_of(operation: Callable[..., Any], helps: Mapping[str, str]) -> Decorator:
    """An option for each of the operation's arguments that `helps` describes, under the same name.

    The help of an option that takes a value starts with `METAVAR: `, or `METAVAR...: ` if it may be repeated.
    """
    annotations = operation.__annotations__

    def decorate(function: Callable[..., Any]) -> Any:
        for name, text in reversed(list(helps.items())):
            flag = "--" + name.replace("_", "-")
            if annotations[name] in (bool, bool | None):
                flag += f"/--no-{name}" if annotations[name] is not bool else ""
                function = click.option(flag, name, is_flag=True, default=None, help=text)(function)
                continue
            metavar, _, text = text.partition(": ")
            many = metavar.endswith("...")
            spellings = dict.fromkeys([flag, f"--{name}", *(["--tag"] if name == "tags" else [])])
            function = click.option(
                *spellings,
                name,
                metavar=metavar.rstrip("."),
                type=utf8,
                multiple=many,
                callback=join_lists if many else None,
                help=text,
            )(function)
        return function

    return decorate


def join_lists(ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[Any] | str | None:
    """One list from a repeated parameter. Each value may be a JSON list, or for tags and ids `a,b`."""
    if values in ((), ("",)):
        # Whether "" clears a field, counts as not given or is refused is the operation's decision.
        return next(iter(values), None)
    items = []
    for value in values:
        decoded = split_commas(value) if parameter.name in _COMMA_LISTS else decode_json(value)
        if isinstance(decoded, list):
            items += [item.strip() if isinstance(item, str) else item for item in decoded]
        else:
            items.append(decoded if parameter.name == "links" else value)
    return items
