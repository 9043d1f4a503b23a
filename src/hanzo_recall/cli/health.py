"""The commands that say how things stand."""

from hanzo_recall.cli.printing import Reply, counted, say, show, show_backends
from hanzo_recall.cli.running import command, run


@command("status")
def status_command() -> None:
    """Count the memories, and show where they are kept."""

    def plainly(reply: Reply) -> None:
        say(counted(reply["memories"] or 0), bold=True)
        show_backends(reply)

    show(run(lambda service: service.status()), plainly)
