"""The sync command."""

import sys
from pathlib import Path
from typing import Any

import click

from hanzo_recall.cli.main import not_blank
from hanzo_recall.cli.printing import Reply, counted, say, show
from hanzo_recall.cli.running import command, current_config, join_lists, run, utf8
from hanzo_recall.config.writing import save_sync
from hanzo_recall.errors import InvalidInput
from hanzo_recall.folder_sync.exchange import NEWER
from hanzo_recall.folder_sync.folders import drop, fixed_scopes
from hanzo_recall.model.caller import Caller


@command("sync", short_help="Exchange memories with other machines through a folder.")
@click.argument("folder", required=False, callback=not_blank)
@click.option(
    "--scope", metavar="NAME", multiple=True, type=utf8, callback=join_lists, help="Only this scope; '*' for all."
)
@click.option("--conversations/--no-conversations", default=None, help="Also sync captured turns and imported chats.")
@click.option("--auto/--no-auto", default=None, help="Turn automatic sync by running servers on or off.")
def sync_command(folder: str | None, scope: Any, conversations: bool | None, auto: bool | None) -> None:
    """Exchange memories with other machines, through a folder that they share.

    Options are remembered for the folder. With no FOLDER, it syncs those in the config.
    """
    if auto is not None and not folder:
        raise InvalidInput("Name the folder, as in `hanzo-recall sync ~/Dropbox/recall --auto`.")
    config, path, file = current_config(), Path(folder or "").expanduser().resolve(), None
    if auto is False:
        file = save_sync(config, path, None)
        if not path.exists():
            drop(path)
        show({"folders": [], "config": str(file)}, lambda _: say(f"Servers no longer sync {path}. Its files stay."))
        return
    # A running server would undo an exchange under other settings than the config's, so that changes first.
    if auto and (before := config.sync_folders().get(path)):
        given = {"scopes": scope and fixed_scopes(path, scope, Caller.working_in()), "conversations": conversations}
        file = save_sync(config, path, before.model_dump() | {k: v for k, v in given.items() if v not in (None, "")})
    reply: dict[str, Any] = dict(run(lambda service: service.sync(folder, scope=scope, conversations=conversations)))
    if auto:
        settings = {name: reply["folders"][0][name] for name in ("scopes", "conversations")}
        reply["config"] = str(file or save_sync(config, path, settings))

    def print_text(reply: Reply) -> None:
        for each in reply["folders"]:
            only = "" if each["scopes"] == ["*"] else f" ({', '.join(each['scopes'])})"
            say(f"Synced {each['folder']}{only}: took in {counted(each['received'])}, wrote {each['sent']:,}.")
            for problem in each["problems"]:
                say(f"Problem: {problem}", fg="yellow", err=True)
        if "config" in reply:
            say(f"Running servers keep it in step, as set in {reply['config']}.")

    show(reply, print_text)
    sys.exit(any(problem.endswith(NEWER) for each in reply["folders"] for problem in each["problems"]))
