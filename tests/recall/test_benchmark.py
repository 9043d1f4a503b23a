import json
import subprocess
import sys
from pathlib import Path

from benchmarks import locomo

SAID = ["I adopted a beagle", "I bought a kayak", "The weather is dull"]
MADE_UP = {
    "session_1_date_time": "1:56 pm on 8 May, 2023",
    "session_1": [{"speaker": "Ann", "dia_id": f"D1:{n}", "text": text} for n, text in enumerate(SAID, 1)],
    "session_1_observation": {"Ann": [["Ann has a kayak", ["D1:2"]]], "Bo": [["Ann has a beagle", "D1:1"]]},
    "qa": [
        {"question": "Who has a beagle?", "evidence": ["D1:1; D1:3"], "category": 1},
        {"question": "When was the kayak bought?", "evidence": ["D1:2"], "category": 2},
        {"question": "Any zebras?", "evidence": ["D1:2"], "category": 3},
        {"question": "A beagle?", "evidence": ["D1:1"], "category": 4},
        {"question": "How is the weather?", "evidence": ["D1:3"], "category": 4},
        {"question": "Which cat?", "evidence": ["D1:1"], "category": 5},
    ],
}


def test_the_quality_benchmark_counts_the_evidence_that_was_stored(tmp_path):
    for number in locomo.HALVES["reported"]:
        (tmp_path / f"{number}.json").write_text(json.dumps(MADE_UP))
    facts = locomo.conversation(tmp_path, "facts", 30).memories
    assert [(fact.content, fact.created_at[11:19]) for fact in facts] == [
        ("Ann has a beagle", "13:56:00"),
        ("Ann has a kayak", "13:56:01"),
    ]
    command = [sys.executable, "-m", "benchmarks.quality", tmp_path, "--systems", "bm25", "--workloads", "facts"]
    table = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout
    assert "| facts | bm25 | 20 | 0.750 / 0.750 | 1.000 / 1.000 | 1.000 / 1.000 | 0.000 / 0.000 |" in table
