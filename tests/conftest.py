import os
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from hanzo_recall import MemoryService, PluginConfig
from hanzo_recall.model import times

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Tests get a home of their own, but share the downloaded models.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home and working directory. Meaning is off unless a test's own config turns it on."""
    folder = tmp_path / "home"
    (folder / ".hanzo").mkdir(parents=True)
    (folder / ".hanzo" / "hanzo_config.json").write_text('{"embedding": {"enabled": false}}')
    (tmp_path / "work").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    for variable in "CLAUDE_PROJECT_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME":
        monkeypatch.delenv(variable, raising=False)
    for variable in "APPDATA", "LOCALAPPDATA":
        monkeypatch.setenv(variable, str(folder / variable))
    monkeypatch.chdir(tmp_path / "work")
    return folder


@pytest.fixture
async def service():
    async with MemoryService(PluginConfig(embedding={"enabled": False})) as started:
        yield started


@pytest.fixture
def tiny_plugin(tmp_path, monkeypatch):
    """Install tests/tiny_backend.py by entry point, as the sole backend."""
    site = tmp_path / "site"
    info = site / "tiny-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[hanzo_recall.backends]\ntiny = tiny_backend:Tiny\n")
    shutil.copy(Path(__file__).with_name("tiny_backend.py"), site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.syspath_prepend(site)
    Path("hanzo_config.json").write_text('{"enabled_backends": ["tiny"]}')


@pytest.fixture
def clock(monkeypatch):
    """Call it with a number of seconds to move the service's clock."""
    real, shift = times.now, [0]
    monkeypatch.setattr(times, "now", lambda: real() + shift[0])

    def move(seconds):
        shift[0] += int(seconds * times.SECOND)

    return move


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failing_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failing_if_skipped_in_ci((yield))


def _failing_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("HANZO_RECALL_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"CI skips nothing: {report.longrepr}"
    return report


@pytest.fixture
def zone():
    """Sets this process's time zone, given as a POSIX rule such as `EST5`."""
    with pytest.MonkeyPatch.context() as patch:

        def move_to(name):
            patch.setenv("TZ", name)
            time.tzset()

        yield move_to
    time.tzset()
