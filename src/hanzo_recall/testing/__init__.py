"""The conformance suite. Inherit `BackendConformance`, and give it one fixture:

    class TestMine(BackendConformance):
        @pytest.fixture
        def make_backend(self, tmp_path):
            return functools.partial(MyPlugin, path=str(tmp_path / "store"))

A plugin with only the six members inherits `BasicConformance`. The suite needs pytest and hypothesis,
and no settings of either.
"""

import pytest

for _part in "basic", "cases", "comparing", "concurrency", "conformance", "records", "searching", "stateful":
    pytest.register_assert_rewrite(f"{__name__}.{_part}")

from hanzo_recall.testing.conformance import BackendConformance, BasicConformance  # noqa: E402

__all__ = ["BackendConformance", "BasicConformance"]
