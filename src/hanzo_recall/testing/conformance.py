"""The whole suite as one class."""

from hanzo_recall.testing.basic import BasicTests
from hanzo_recall.testing.cases import ServiceTests
from hanzo_recall.testing.concurrency import ConcurrencyTests
from hanzo_recall.testing.records import RecordTests
from hanzo_recall.testing.searching import SearchTests
from hanzo_recall.testing.stateful import StatefulTests


class BackendConformance(BasicTests, RecordTests, SearchTests, StatefulTests, ConcurrencyTests, ServiceTests):
    """Tests of a capability that the backend does not claim are skipped. `Suite` has the settings."""
