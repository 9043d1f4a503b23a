"""The suite as one class for each level of plugin."""

from hanzo_recall.plugins.protocol import RECORDS
from hanzo_recall.testing.basic import BasicTests
from hanzo_recall.testing.cases import ServiceTests
from hanzo_recall.testing.concurrency import ConcurrencyTests
from hanzo_recall.testing.records import RecordTests
from hanzo_recall.testing.searching import SearchTests
from hanzo_recall.testing.stateful import StatefulTests
from hanzo_recall.testing.suite import Factory


class BasicConformance(BasicTests):
    """For a plugin with only the six members."""

    def test_claims_nothing_that_goes_untested(self, make_backend: Factory) -> None:
        assert RECORDS not in make_backend().capabilities, "Inherit BackendConformance, which tests records too."


class BackendConformance(BasicTests, RecordTests, SearchTests, StatefulTests, ConcurrencyTests, ServiceTests):
    """For a `RecordBackend`; on any other plugin, the tests of records are skipped. `Suite` has the settings."""
