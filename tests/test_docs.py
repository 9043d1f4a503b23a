"""The examples in the README and the reference pages run as they are printed."""

import doctest
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from hanzo_recall.model import limits

ROOT = Path(__file__).parents[1]
RUNNABLE = [
    "README.md",
    "docs/reference.md",
    "docs/configuration.md",
    "docs/clients.md",
    "docs/capture.md",
    "docs/backup.md",
    "docs/credentials.md",
]


@pytest.mark.parametrize("page", RUNNABLE)
def test_examples(page):
    text = (ROOT / page).read_text()
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    sessions = "".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL))
    examples = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.MULTILINE)
    assert examples
    for command, expected in examples:
        done = subprocess.run(command, shell=True, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(expected, done.stdout, flags), done.stdout
    for program in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        subprocess.run([sys.executable, "-c", program], check=True)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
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
