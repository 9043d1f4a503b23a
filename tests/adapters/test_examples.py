"""The examples in docs/frameworks.md run as printed, and no framework is imported unless asked for."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from hanzo_recall import SyncMemoryService
from tests.adapters.scripted_model import FACT, scripted_model

PAGE = Path(__file__).parents[2] / "docs" / "frameworks.md"
PACKAGES = {
    "LangGraph": "langgraph",
    "Anthropic's memory tool": "anthropic",
    "OpenAI Agents SDK": "agents",
    "Pydantic AI": "pydantic_ai",
}


def run(program, **variables):
    """The program gets none of the real providers' keys or addresses."""
    kept = {name: os.environ[name] for name in ("HOME", "USERPROFILE", "SYSTEMROOT") if name in os.environ}
    env = {**kept, **variables, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("heading", PACKAGES)
def test_example(heading):
    if not find_spec(PACKAGES[heading]):
        pytest.skip("needs `uv sync --all-extras --group frameworks`")
    section = PAGE.read_text(encoding="utf-8").partition(f"\n## {heading}\n")[2]
    with scripted_model() as variables:
        done = run(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], **variables)
    assert done.returncode == 0, done.stderr
    assert FACT in done.stdout
    with SyncMemoryService() as memory:
        assert FACT in memory.recall("deploy")["memories"][0]["content"]


@pytest.mark.parametrize("extra", ["langgraph", "anthropic"])
def test_a_missing_extra_gives_the_command(extra):
    done = run(f"import sys; sys.modules[{extra!r}] = None; import hanzo_recall.adapters.{extra}")
    assert re.search(rf"ImportError: .*hanzo-recall\[{extra}\].* Run `uv pip install .*{extra}", done.stderr)


def test_no_framework_is_imported_by_default():
    done = run(
        "import sys, hanzo_recall.adapters, hanzo_recall.cli.main; from hanzo_recall import *;"
        "SyncMemoryService().recall('a'); print(sorted({'anthropic', 'langgraph'} & sys.modules.keys()))"
    )
    assert done.stdout.strip() == "[]", done.stderr
