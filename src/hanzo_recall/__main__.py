"""The `hanzo-recall` command."""


def main() -> None:
    from hanzo_recall.cli.main import cli

    cli(prog_name="hanzo-recall")


if __name__ == "__main__":
    main()
