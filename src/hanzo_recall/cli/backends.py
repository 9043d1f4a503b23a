"""The commands that show and change the backends."""

from hanzo_recall.cli.printing import show, show_backends
from hanzo_recall.cli.running import command, run


@command("backends")
def backends_command() -> None:
    """List the backends, with their roles and health."""
    show(run(lambda service: service.backends()), show_backends)
