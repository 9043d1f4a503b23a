"""The commands that add the server to a client, and answer its hooks."""

import click

from hanzo_recall.cli.printing import Reply, say, show
from hanzo_recall.cli.running import command, config_file, current_config
from hanzo_recall.clients import connect
from hanzo_recall.clients.events import EVENTS, SPELLINGS
from hanzo_recall.clients.hook_config import hooks_change
from hanzo_recall.clients.launch import lasting_command
from hanzo_recall.errors import InvalidInput


@command("connect", help=f"Add the server to a client: {', '.join(connect.CLIENTS)}.")
@click.argument("client")
@click.option(
    "--hooks", is_flag=True, help="Also brief each conversation, recall on each prompt and capture each turn."
)
@click.option("--tools", type=click.Choice(["standard", "unified"]), help="unified is Hanzo's one tool.")
@click.option("--print", "only_print", is_flag=True, help="Show what would be added, and change nothing.")
@click.option("--remove", is_flag=True, help="Take the server and its hooks out again.")
def connect_command(client: str, hooks: bool, tools: str | None, only_print: bool, remove: bool) -> None:
    client = SPELLINGS.get(client, client)
    if client not in connect.CLIENTS:
        raise InvalidInput(f"{client!r} is not a known client. The valid names are {', '.join(connect.CLIENTS)}.")
    if hooks and client not in EVENTS:
        raise InvalidInput(f"The clients with hooks are {', '.join(EVENTS)}. Leave out --hooks.")
    if only_print and remove:
        raise InvalidInput("Give --print or --remove, not both.")
    program = None if remove else lasting_command()
    options = ["--config", str(current_config().origin.explicit)] if config_file() and not remove else []
    # Cursor starts its servers in the home folder.
    workspace = ["--workspace", "${workspaceFolder}"] if client == "cursor" else []
    serve = program and [*program, "serve", *options, *(["--tools", tools] if tools else []), *workspace]
    changes = [connect.server_change(connect.CLIENTS[client], serve)]
    if hooks or (remove and client in EVENTS):
        changes.append(hooks_change(client, program, options))
    if only_print:
        for change in changes:
            say(f"For {change.file}:", dim=True, err=True)
            click.echo(change.rewrite(""), nl=False)
        return

    def print_text(reply: Reply) -> None:
        for file in reply["changed"]:
            say(f"Changed {file}")
        say("Restart the client to see it." if reply["changed"] else "Nothing needed changing.")

    show({"changed": list(map(str, connect.apply(changes)))}, print_text)


@click.command("hook", context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, metavar="EVENT")
def hook_command(arguments: tuple[str, ...]) -> None:
    """Answer a client's hook, by its own name for the event. --client NAME names the client: claude-code by default."""
    from hanzo_recall.clients.hooks import run_hook

    run_hook([*arguments, *(["--config", file] if (file := config_file()) else [])])
