"""What commands share: their common options, and running a call on the service."""

import asyncio
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import redirect_stdout
from itertools import pairwise
from typing import Any, TypeVar

import click

from hanzo_recall.cli.main import config_option, json_option
from hanzo_recall.config import PluginConfig, load_config
from hanzo_recall.service import MemoryService

T = TypeVar("T")
Decorator = Callable[[Callable[..., Any]], Any]


def command(name: str, **settings: Any) -> Callable[[Callable[..., Any]], click.Command]:
    """Declare a command that takes `--config` and `--json`."""
    return lambda function: config_option(json_option(click.command(name, **settings)(function)))


class TakesProse(click.Command):
    """A command whose argument may start with a dash, as "- a bullet" does. No option's name has a space."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        valued = {
            flag for each in self.params if isinstance(each, click.Option) and not each.is_flag for flag in each.opts
        }
        prose, others = list[str](), list[str]()
        for before, word in pairwise(["", *args]):
            is_prose = re.match(r"-[^=]*\s", word) and before not in valued and "--" not in args
            (prose if is_prose else others).append(word)
        return super().parse_args(ctx, [*others, "--", *prose] if prose else args)


def utf8(argument: str) -> str:
    """An argument as text. In an ASCII locale, Python hands over the bytes of other letters undecoded."""
    return argument.encode(errors="surrogateescape").decode(errors="surrogateescape")


def config_file() -> str | None:
    """The value of `--config`."""
    file: str | None = click.get_current_context().meta.get("config")
    return file


def current_config() -> PluginConfig:
    return load_config(config_file())


def run(call: Callable[[MemoryService], Awaitable[T]]) -> T:
    """Run one call on a service, and close it. What plugins print meanwhile goes to stderr."""

    async def session() -> T:
        service = MemoryService(current_config())
        try:
            return await call(service)
        finally:
            await service.shutdown()

    with redirect_stdout(sys.stderr):
        return asyncio.run(session())


def options_of(operation: Callable[..., Any], helps: Mapping[str, str]) -> Decorator:
    """An option for each of the operation's arguments that `helps` describes, under the same name."""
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
                *spellings, name, metavar=metavar.rstrip("."), type=utf8, multiple=many, callback=_gather, help=text
            )(function)
        return function

    return decorate


def _gather(ctx: click.Context, option: click.Parameter, value: Any) -> Any:
    """One value is passed as it is, so that the operation reads `a,b` and JSON as it does from a tool."""
    if not isinstance(value, tuple):
        return value
    return list(value) if len(value) > 1 else next(iter(value), None)
