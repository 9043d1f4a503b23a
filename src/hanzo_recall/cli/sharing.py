"""The commands for tokens, and the one that opens the page."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import click

from hanzo_recall.access import tokens
from hanzo_recall.cli.printing import Reply, local_time, say, show, table
from hanzo_recall.cli.running import command, new_service, run
from hanzo_recall.plugins.protocol import Store
from hanzo_recall.service import MemoryService

T = TypeVar("T")


@command("create")
@click.argument("name")
@click.option("--read", metavar="SCOPE", multiple=True, help="Grant reading: a scope, team/* or *. Repeatable.")
@click.option("--write", metavar="SCOPE", multiple=True, help="Grant reading and writing. Repeatable.")
@click.option("--admin", is_flag=True, help="Let it change backends. It grants no access to memories.")
@click.option("--conversations", is_flag=True, help="Let it see captured and imported conversations in its scopes.")
@click.option("--private", metavar="SCOPE", help="Take over this private scope, such as a revoked token's.")
def create_command(name: str, **grants: Any) -> None:
    """Make a token with a private scope, and print it once."""
    token, text = _with_store(lambda store: tokens.create(store, name, **grants))

    def print_text(reply: Reply) -> None:
        say(text)
        say(f"Keep it now: only its hash is stored. Its private scope is {reply['private']}.", err=True)
        if any(scope in ("*", "private/*") for scope in token.grants.readable.patterns):
            say("It can read every other token's private scope.", fg="yellow", err=True)

    show({"token": text, **token.described()}, print_text)


@command("list")
def list_command() -> None:
    """List the tokens and their scopes."""

    def print_text(reply: Reply) -> None:
        if not reply["tokens"]:
            say("There are no tokens. Make one with `hanzo-recall token create NAME`.")
            return
        columns = "name", "private", "read", "write", "admin", "conversations", "created"
        table([columns, *map(_token_row, reply["tokens"])], heading=True)

    show({"tokens": [token.described() for token in _with_store(tokens.every)]}, print_text)


@command("revoke")
@click.argument("name")
def revoke_command(name: str) -> None:
    """Revoke a token at once, on every server that shares the store."""
    show(
        _with_store(lambda store: tokens.revoke(store, name)).described(),
        lambda reply: say(f"Revoked {name}. Its memories stay in {reply['private']}; `--private` hands them on."),
    )


@command("token", cls=click.Group, commands=[create_command, list_command, revoke_command])
def token_command() -> None:
    """Manage the tokens of a shared server."""


@command("ui")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free one.")
@click.option("--open/--no-open", "launch", default=True, help="Open a browser, or only print the link.")
def ui_command(port: int, launch: bool) -> None:
    """Open your memories in a browser."""
    from hanzo_recall.web.personal import serve_page

    def announce(link: str) -> None:
        show({"url": link}, lambda _: say(f"Your memories are at {link}\nThe link works until you press Ctrl+C."))

    asyncio.run(serve_page(new_service(), port, announce, launch=launch))


def _with_store(call: Callable[[Store], Awaitable[T]]) -> T:
    async def on_store(service: MemoryService) -> T:
        return await call(await service.store())

    return run(on_store)


def _token_row(token: Reply) -> Sequence[str]:
    scopes = (", ".join(token[each]) for each in ("read", "write"))
    flags = ("yes" * token[each] for each in ("admin", "conversations"))
    return token["name"], token["private"], *scopes, *flags, local_time(token["created_at"])
