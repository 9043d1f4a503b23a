"""The commands that show and change the backends."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import click

from hanzo_recall.cli.printing import Reply, progress_bar, say, show, show_backends
from hanzo_recall.cli.running import command, config_file, run
from hanzo_recall.plugins.scanning import Progress
from hanzo_recall.service import MemoryService


@command("backends")
def backends_command() -> None:
    """List the backends, with their roles and health."""
    show(run(lambda service: service.backends()), show_backends)


def _parse_settings(ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (equals and all(part.isidentifier() for part in key.split("."))):
            raise click.BadParameter("write it as key=value, such as url=redis://localhost:6380")
        *sections, last = key.split(".")
        section = settings
        for name in sections:
            if not isinstance(section := section.setdefault(name, {}), dict):
                raise click.BadParameter(f"{name} is given both a value and keys of its own")
        try:
            section[last] = json.loads(text)
        except (ValueError, RecursionError):
            section[last] = [scope.strip() for scope in text.split(",")] if key == "scopes" else text
    return settings


@command("enable")
@click.argument("name")
@click.option(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_parse_settings,
    help="A setting, such as url=... or scopes=team/*. The value is JSON, or else text; null removes it.",
)
@click.option("--install", is_flag=True, help="First install the packages that it needs.")
def enable_command(name: str, settings: dict[str, Any], install: bool) -> None:
    """Add a backend as a mirror or a scope owner.

    `enable memory` turns on search by meaning, and `enable documents --install` adds the readers of PDF, Word, HTML
    and notebooks.
    """
    _change_backends(name, lambda service, progress: service.enable(name, settings, progress, install=install))


@command("disable")
@click.argument("name")
def disable_command(name: str) -> None:
    """Turn a backend off. Its data stays."""
    _change_backends(name, lambda service, progress: service.disable(name))


@command("use", short_help="Make another backend the primary.")
@click.argument("name")
@click.option("--force", is_flag=True, help="Copy nothing, and take NAME as it is: for a primary that is gone.")
def use_command(name: str, force: bool) -> None:
    """Copy every memory to a backend and make it the primary, while servers keep running."""
    _change_backends(name, lambda service, progress: service.use(name, progress, force=force))


@command("migrate", short_help="Bring the backends to the present format.")
@click.argument("name", required=False)
def migrate_command(name: str | None) -> None:
    """Bring the enabled backends, or the one named, to the present format.

    After that, older servers cannot use them.
    """

    def print_text(reply: Reply) -> None:
        done = f"Migrated {', '.join(reply['migrated'])} to" if reply["migrated"] else "Everything already has"
        say(f"{done} format {reply['format']}.")

    with progress_bar("Migrating") as progress:
        reply = run(lambda service: service.migrate(name, progress))
    show(reply, print_text)


@command("trust", short_help="Trust the working directory's config file.")
@click.option("--revoke", is_flag=True, help="Take the trust back.")
def trust_command(revoke: bool) -> None:
    """Let the working directory's hanzo_config.json use the places and settings that it names."""
    from hanzo_recall.config.writing import set_trust

    def print_text(reply: Reply) -> None:
        say(f"{reply['file']} is {'now' if reply['trusted'] else 'no longer'} trusted.")
        for concern in reply["allows"]:
            say(f"  It {concern}.")

    file, allows = set_trust(config_file(), Path.cwd(), trusted=not revoke)
    show({"file": str(file), "trusted": not revoke, "allows": allows}, print_text)


def _change_backends(name: str, call: Callable[[MemoryService, Progress | None], Awaitable[Reply]]) -> None:
    def print_text(reply: Reply) -> None:
        say(reply["message"], bold=True)
        if any(row["name"] == name for row in reply["backends"]):  # Otherwise it is an extra, such as `memory`.
            show_backends(reply)

    with progress_bar("Working") as progress:
        reply = run(lambda service: call(service, progress))
    show(reply, print_text)
