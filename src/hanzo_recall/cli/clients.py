"""The commands that add the server to a client, say what it captures, and answer its hooks."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from hanzo_recall.cli.printing import (
    Reply,
    counted,
    progress_bar,
    say,
    show,
    show_notices,
    show_scope_counts,
    table,
    wants_json,
)
from hanzo_recall.cli.running import command, config_file, current_config, run, tools_option
from hanzo_recall.clients import connect, history
from hanzo_recall.clients.events import EVENTS, SPELLINGS
from hanzo_recall.clients.hook_config import hooks_change
from hanzo_recall.clients.launch import lasting_command
from hanzo_recall.errors import ConfigError, InvalidInput
from hanzo_recall.model.caller import Caller
from hanzo_recall.service import MemoryService

_KEPT = (
    "When a turn ends, the hooks keep in your store, under its project: what you asked, what the agent concluded, the"
    " files that it changed and the errors that it got past. Other tool output is left out, and credentials are"
    " {credentials}. To leave a project out, run `hanzo-recall capture off` in its folder."
)


@command(
    "connect",
    short_help="Add the server to a client.",
    help=f"Add the server to a client: {', '.join(connect.CLIENTS)}.",
)
@click.argument("client")
@click.option(
    "--hooks", is_flag=True, help="Also brief each conversation, recall on each prompt and capture each turn."
)
@tools_option
@click.option(
    "--import/--no-import", "bring", default=None, help="Import its past sessions and memory files, or do not."
)
@click.option("--print", "only_print", is_flag=True, help="Show what would be added, and change nothing.")
@click.option("--remove", is_flag=True, help="Take the server and its hooks out again.")
def connect_command(
    client: str, hooks: bool, tools: str | None, bring: bool | None, only_print: bool, remove: bool
) -> None:
    client = SPELLINGS.get(client, client)
    if client not in connect.CLIENTS:
        raise InvalidInput(f"{client!r} is not a known client. The valid names are {', '.join(connect.CLIENTS)}.")
    if hooks and client not in EVENTS:
        raise InvalidInput(f"The clients with hooks are {', '.join(EVENTS)}. Leave out --hooks.")
    if only_print + remove + bool(bring) > 1:
        raise InvalidInput("Give only one of --print, --remove and --import.")
    variables, redacts, refusal = list[str](), True, None
    # The server reports a broken config itself.
    with suppress(ConfigError):
        config = current_config()
        variables, redacts = config.variables(), config.redact
        refusal = config.capture_refusal()
    program = None if remove else lasting_command()
    options = ["--config", str(current_config().origin.explicit)] if config_file() and not remove else []
    # Cursor starts its servers in the home folder.
    workspace = ["--workspace", "${workspaceFolder}"] if client == "cursor" else []
    serve = program and [*program, "serve", *options, *(["--tools", tools] if tools else []), *workspace]
    changes = [connect.server_change(connect.CLIENTS[client], serve, variables)]
    if hooks or (remove and client in EVENTS):
        changes.append(hooks_change(client, program, options))
    if only_print:
        for change in changes:
            say(f"For {change.file}:", dim=True, err=True)
            click.echo(change.rewrite(""), nl=False)
        return
    reply: dict[str, Any] = {"changed": list(map(str, connect.apply(changes)))}
    if hooks and not remove:
        kept = _KEPT.format(credentials="redacted" if redacts else "kept, since your config turns `redact` off")
        reply["kept"] = f"{refusal} Then: {kept}" if refusal else kept
    if not wants_json():
        _say_connected(client, reply)
    if not remove and (bring or (bring is None and not refusal)):
        reply |= _offer_history(client, asked_for=bool(bring), may_ask=bool(reply["changed"]))
    show(reply, lambda _: None)


def _say_connected(client: str, reply: Reply) -> None:
    for file in reply["changed"]:
        say(f"Changed {file}")
    say("Restart the client to see it." if reply["changed"] else "Nothing needed changing.")
    if "kept" in reply:
        if client == "codex" and reply["changed"]:
            say("Codex runs a hook only after you approve it: enter /hooks there.")
        say(reply["kept"])


def _offer_history(client: str, *, asked_for: bool, may_ask: bool) -> dict[str, Any]:
    places = history.places(client)
    reply: dict[str, Any] = {"found": [{"path": str(place.path), "files": place.files} for place in places]}
    if not (wants_json() or asked_for) and places:
        say(f"{client} already has transcripts or memory files:")
        table([(f"  {place.files:>9,}", place.path) for place in places])
        if may_ask and sys.stdin.isatty() and sys.stdout.isatty():
            asked_for = click.confirm("Bring them in, each to its own project?", default=False)
        if not asked_for:
            say(f"To bring them in: hanzo-recall connect {client} --import")
    if asked_for:
        reply["imports"] = run(lambda service: _import(service, places))
        if not wants_json():
            _say_imported(reply["imports"])
    return reply


async def _import(service: MemoryService, places: list[history.Place]) -> list[Reply]:
    from hanzo_recall.transfer.importing import embed_imported, import_path

    reports: list[Reply] = []
    for place in places:
        with progress_bar(f"Importing {place.path.name}", "B") as progress:
            # A home folder may be a repository of dotfiles, which ignores all of these.
            report = await import_path(service, place.path, scope=place.scope, gitignore=False, progress=progress)
        reports.append({"path": str(place.path), **report})
    if added := sum(report["added"] for report in reports):
        with progress_bar("Embedding") as progress:
            reports[-1]["notices"].extend(await embed_imported(service, added, progress))
    return reports


def _say_imported(reports: list[Reply]) -> None:
    if not reports:
        say("It has no transcripts or memory files to bring in.")
    for report in reports:
        say(f"Imported {counted(report['added'])} from {report['path']}.")
        show_scope_counts(report["scopes"])
        show_notices(report)
        if report["failed"]:
            say(f"Not imported: {report['failed']:,}. `hanzo-recall import` on that path lists them.", err=True)
        if report["id"]:
            say(f"To undo: hanzo-recall import --undo {report['id']}", dim=True)


@command("capture", short_help="Turn capture on or off for this project.")
@click.argument("setting", type=click.Choice(["on", "off"]), required=False)
def capture_command(setting: str | None) -> None:
    """Show or choose whether this folder's project has its turns captured."""
    from hanzo_recall.clients.capture import is_left_out
    from hanzo_recall.config.writing import save_no_capture

    caller = Caller.working_in(Path.cwd())
    if setting:
        # This records a plain folder as a project, so that the folders below it belong to it.
        scope = caller.writing(None)
        names = caller.project.scopes if caller.project else []
        save_no_capture(current_config(), add=[scope] if setting == "off" else [], remove=[scope, *names])
    left_out = is_left_out(caller, current_config().no_capture)
    if setting and left_out != (setting == "off"):
        raise ConfigError(f"{current_config().place('no_capture')} decides otherwise for this project. Edit it there.")
    refusal = current_config().capture_refusal()
    captures = not (left_out or refusal)
    text = f"Capture is {'on' if captures else 'off'} in {caller.home}. {refusal or ''}".strip()
    show({"scope": caller.home, "capture": captures}, lambda _: say(text))


@click.command("hook", short_help="Answer a client's hook.", context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, metavar="EVENT [--client NAME]")
def hook_command(arguments: tuple[str, ...]) -> None:
    """Answer a client's hook, given the client's own name for the event. The client is claude-code by default."""
    from hanzo_recall.clients.hooks import run_hook

    run_hook([*arguments, *(["--config", file] if (file := config_file()) else [])])
