"""The manual is true: its examples run as printed, and the links, options and limits that it names are real."""

import doctest
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from hanzo_recall.cli.main import cli
from hanzo_recall.model import limits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
RUNNABLE = [page for page in sorted(PAGES) if "```console" in page.read_text(encoding="utf-8")]


def run(command, stdin=""):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, shell=True, env=env, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def console_examples(page):
    """Each command, with the output that is printed below it."""
    return re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_examples(page):
    assert console_examples(page)
    for command, expected in console_examples(page):
        printed = run(command)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(expected, printed, flags), printed
    for program in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", program], check=True)


def test_the_prompt_hook_says_what_the_manual_shows():
    *saves, question = (command for command, _ in console_examples(ROOT / "README.md"))
    for command in saves:
        run(command)
    event = {"session_id": "a", "cwd": str(Path.cwd()), "prompt": question.split('"')[1]}
    said = run("hanzo-recall hook UserPromptSubmit", json.dumps(event))
    [shown] = blocks(ROOT / "docs" / "clients.md", "text")
    varying = re.compile(r'"(?:id|date)":"[^"]*"')
    assert varying.sub("", said).strip() == varying.sub("", shown).strip()


def options_of(command):
    """Also those of a group's subcommands."""
    own = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


def test_the_commands_and_options_exist():
    context = click.Context(cli)
    commands = {name: options_of(cli.get_command(context, name)) for name in cli.list_commands(context)}
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in commands if not re.search(rf"`{name}[ `]", reference)] == []
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    uses = re.findall(rf"(?:`|^|\$ )(?:hanzo-recall |(?<=`))({'|'.join(commands)}) ([^`#\n]*)", text, re.MULTILINE)
    named = {(name, option) for name, arguments in uses for option in re.findall(r"(?<!\S)--[a-z-]+", arguments)}
    assert ("connect", "--hooks") in named
    # `hook` parses its own arguments, ahead of click.
    assert {(name, option) for name, option in named if option not in commands[name] | options_of(cli)} <= {
        ("hook", "--client")
    }


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings], (page, anchor)


def test_the_stated_limits_are_the_real_ones():
    table = (ROOT / "docs/memories.md").read_text().partition("## Limits")[2]
    for row, limit in [
        ("Content", limits.CONTENT_CHARS),
        ("A scope", limits.NAME_CHARS),
        ("Metadata", limits.METADATA_BYTES),
        ("A query", limits.QUERY_CHARS),
        ("Results", limits.RESULTS),
        ("Ids", limits.IDS),
    ]:
        assert re.search(rf"^\| {row}[^|]*\| {limit:,} ", table, re.MULTILINE), row


def test_the_developer_guide_names_the_real_layers_and_files():
    calls, _, rest = (ROOT / "docs" / "development.md").read_text().partition("## Layers")
    rows = [line.split("|")[1] for line in rest.partition("\n## ")[0].splitlines() if line.startswith("| `")]
    layers = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]["layers"]
    assert [re.findall(r"\w+", row) for row in rows] == [re.findall(r"\w+", layer) for layer in layers]
    files = re.findall(r"`([\w/]+\.py)`", calls)
    assert files
    assert [file for file in files if not (ROOT / "src" / "hanzo_recall" / file).exists()] == []
