"""These tests are about Windows itself. On Linux, `.ci/windows` runs them under Wine."""

import sys

import pytest

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]


@pytest.fixture(autouse=True)
def home(home, monkeypatch):
    """A user name as Windows allows it."""
    folder = home.rename(home.with_name("José O'Hara 李"))
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(folder))
    for variable in "APPDATA", "LOCALAPPDATA":
        monkeypatch.setenv(variable, str(folder / variable))
    return folder
