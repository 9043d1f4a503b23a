"""The command that backs up the SQLite store, and restores it."""

import asyncio
import shlex
from pathlib import Path

import click

from hanzo_recall.cli.printing import say, show
from hanzo_recall.cli.running import command, current_config
from hanzo_recall.errors import Unsupported


@command("backup")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--restore", is_flag=True, help="Put FILE in place of the store, and keep what the store held.")
def backup_command(file: Path, restore: bool) -> None:
    """Copy the SQLite store to FILE. Servers may keep running."""
    from hanzo_recall.backends.sqlite import backup

    config, file = current_config(), file.expanduser()
    if config.enabled_backends[:1] != ["sqlite"]:
        raise Unsupported(
            "This works on a SQLite primary only. With any other, use `hanzo-recall export` and `import`."
        )
    store, notices = Path(config.settings_of("sqlite")["path"]), list(config.origin.notices)
    for name in filter(config.scopes_of, config.enabled_backends[1:]):
        scopes = ", ".join(config.scopes_of(name))
        notices.append(f"{name} owns {scopes}, which this leaves out. `hanzo-recall export` covers every backend.")
    reply = {"file": str(file), "store": str(store)} | ({"notices": notices} if notices else {})
    if not restore:
        asyncio.run(backup.back_up(store, file))
        show(reply, lambda _: say(f"Backed up {store} to {file}."))
        return
    message = f"Restored {store} from {file}."
    if kept := asyncio.run(backup.restore(store, file)):
        reply["replaced"] = str(kept)
        message += f"\nTo undo that: hanzo-recall backup --restore {shlex.quote(str(kept))}"
    show(reply, lambda _: say(message))
