"""Records and filters to test with: plain ones, and seeded ones full of awkward values."""

import json
import random
from array import array
from math import hypot
from typing import Any

from hanzo_recall.model.labels import digest
from hanzo_recall.model.record import Filter, Record, Vectors
from hanzo_recall.model.times import DAY, FOREVER

NOW = 1_800_000_000_000_000
MODELS = {"model-a": 8, "model 'b'/v2": 8, "model-c": 16}

AWKWARD_TERMS = [
    *("o'brien", 'a"b', "a\\b", "100%", "a_b", "axb", "a*", "ab", "a?", "[a]", "{a}", "a,b", "a:b", "a|b", "$1"),
    *("and", "not", "null", "-a", "~tea", "!pinned", "c++", "]]", "--", "';drop", "tag:red", "007", "7", "Tea"),
    *("图书", "图", "한국", "чай", "é", "e", "🙂", "x" * 80, "x" * 79, "\U00020000" * 80),
]
AWKWARD_LABELS = [
    *("scope:team-a", "scope:team_a", "scope:team_ab", "scope:team%25", "scope:Team-a", "scope:team*", "scope:t?"),
    *("tag:a\\b", "tag:[a]", "tag:{a}", "tag:a,b", "tag:a|b", "tag:$1", "tag:a:b", "tag:~", "tag:"),
    # As long as the longest tag gets, and too irregular to compress.
    *("tag:" + "".join(digest(str(n)) for n in range(375)) + end for end in "ab"),
]
AWKWARD_IDS = ["it's", 'a"b', "a\\b", "a b", "a,b", "{a}", "a*", "a%", "a_", "A", "a", "é", "图", "\uffee", "🙂" * 500]

_WORDS = ["tea", "pot", "key", "blue", "port", "plan", "door", "rain", "moss", "kiln", "fern", "quill"]
_LABELS = ["scope:a", "scope:b", "tag:red", "tag:green", "tag:greenish", "state:current", "is:pinned"]
_PREFIXES = ["scope:", "tag:", "tag:green", "tag:red", "scope:team_", "scope:team%", "scope:team*", "tag:a\\", "none:"]
_TIMES = [-(2**55), -DAY, -1, 0, 1, NOW - 40 * DAY, NOW - DAY, NOW - 1, NOW, NOW + 1, 2**57 + 1]
_SLOTS = [0, 1, 2, 2**22, 2**53, 2**53 + 1, 2**62 - 1, 2**62, 2**63 - 1]


def record(record_id: str, terms: str = "tea", labels: str = "scope:a", **fields: Any) -> Record:
    body = json.dumps({"id": record_id, "content": terms, "scope": "a"}, ensure_ascii=False)
    return Record(record_id, 1, digest(record_id), 0, NOW, FOREVER, terms, labels, body)._replace(**fields)


class Dice(random.Random):
    """Draws from few values, so that records collide, and filters land on their edges."""

    def record(self, record_id: str, revision: int = 1) -> Record:
        labels = {*self.sample(_LABELS, self.randint(1, 4)), *self._seldom(AWKWARD_LABELS)}
        terms = [*self._words(self.randint(0, 6)), *self._seldom(AWKWARD_TERMS)]
        return record(
            record_id,
            " ".join(terms),
            " ".join(sorted(labels)),
            revision=revision,
            key=self.key(),
            slot=self.slot(),
            created_at=self.time(),
            live_until=self.choice([FOREVER] * 6 + [0, 1, NOW - 1, NOW, NOW + 1]),
            vectors=self.vectors(self.model(), self.choice([1, 1, 3])) if self.random() < 0.7 else None,
        )

    def filter(self) -> Filter:
        groups = [self._labels(self.choice([1, 2, 2, 3, 3, 4] * 4 + [0])) for _ in range(self.choice([0, 0, 1, 1, 2]))]
        return Filter(
            tuple(groups),
            self._labels(self.choice([0, 0, 0, 1, 2])),
            self.choice([None, None, 0, NOW - 1, NOW, NOW + 1]),
            self.time() if self.random() < 0.2 else None,
            self.time() if self.random() < 0.2 else None,
        )

    def terms(self) -> list[str]:
        return sorted({*self._words(self.randint(1, 5)), *self._seldom([*AWKWARD_TERMS, "absent"])})

    def prefixes(self) -> list[str]:
        return self.sample(_PREFIXES, self.randint(1, 3))

    def key(self) -> str:
        return digest(str(self.randrange(50)))

    def slot(self) -> int:
        return self.choice(_SLOTS) if self.random() < 0.5 else self.randrange(100)

    def time(self) -> int:
        return self.choice(_TIMES) if self.random() < 0.7 else NOW - self.randrange(30 * DAY)

    def model(self) -> str:
        return self.choice(list(MODELS))

    def vectors(self, model: str, parts: int = 1, dims: int | None = None) -> Vectors:
        dims, data = dims or MODELS[model], array("b")
        for _ in range(parts):
            point = [self.gauss(0, 1) for _ in range(dims)]
            length = hypot(*point)
            data.extend(round(127 * value / length) for value in point)
        return Vectors(model, dims, data.tobytes())

    def _words(self, count: int) -> list[str]:
        return self.choices(_WORDS, range(len(_WORDS), 0, -1), k=count)

    def _labels(self, count: int) -> tuple[str, ...]:
        return tuple(self.choice(_LABELS if self.random() < 0.85 else AWKWARD_LABELS) for _ in range(count))

    def _seldom(self, values: list[str]) -> list[str]:
        return self.sample(values, 2) if self.random() < 0.3 else []
