"""The list of commands. Each is imported only when it runs."""

from importlib import import_module
from typing import Any

import click

from hanzo_recall.errors import RecallError

# The module under `cli` that defines each command, as a function named `NAME_command`.
_COMMANDS = {
    "memories": ("remember", "recall", "get", "update", "forget", "restore", "move"),
    "transfer": ("import", "export"),
    "tidy": ("tidy", "retag"),
    "backup": ("backup",),
    "sync": ("sync",),
    "serve": ("serve",),
    "clients": ("connect", "capture", "hook"),
    "health": ("status", "doctor"),
    "backends": ("backends", "enable", "disable", "use", "migrate", "trust"),
    "sharing": ("token", "ui"),
}
_MODULES = {name: module for module, names in _COMMANDS.items() for name in names}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"hanzo_recall.cli.{_MODULES[cmd_name]}"), f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RecallError as error:
            from hanzo_recall.cli.printing import printable, show

            show({"error": str(error).encode(errors="backslashreplace").decode()}, lambda _: None)
            raise click.ClickException(printable(str(error))) from error
        except BrokenPipeError:
            raise  # click ends quietly on this one.
        except OSError as error:
            raise click.ClickException(f"{error}. Check the working directory, and where the output goes.") from error


def not_blank(ctx: click.Context, parameter: click.Parameter, value: Any) -> Any:
    """A blank value, as from an unset variable, must not select the default."""
    if isinstance(value, str) and not value.strip():
        raise click.BadParameter("it is empty. Give a value, or leave it out.")
    return value


def _keep_in_context(ctx: click.Context, option: click.Parameter, value: Any) -> None:
    """These options may come before or after the command's name, and `meta` is shared by both contexts."""
    if not_blank(ctx, option, value):
        ctx.meta[option.name or ""] = value


config_option = click.option(
    "--config",
    metavar="FILE",
    expose_value=False,
    callback=_keep_in_context,
    help="A config file that overrides the others.",
)
json_option = click.option(
    "--json", is_flag=True, expose_value=False, callback=_keep_in_context, help="Print the reply as JSON."
)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@config_option
@json_option
@click.version_option(package_name="hanzo-recall")
def cli() -> None:
    """Long-term memory for AI agents."""
