import json
import subprocess
import sys
from pathlib import Path

from benchmarks import beam, locomo, notes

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


def test_beam_counts_only_the_update_of_a_fact(tmp_path):
    said = [{"role": "user", "id": n, "content": f"Port {n} ->-> 1,{n}", "time_anchor": "May-02-2024"} for n in (0, 1)]
    asked = [{"question": "Port?", "source_chat_ids": {"original_info": [0], "updated_info": [[1]]}}, {"question": "?"}]
    (tmp_path / "2/probing_questions").mkdir(parents=True)
    (tmp_path / "2/chat.json").write_text(json.dumps([{"batch_number": 1, "turns": [said]}]))
    (tmp_path / "2/probing_questions/probing_questions.json").write_text(json.dumps({"knowledge_update": asked}))
    _, memories, [question] = beam.conversation(tmp_path, 2)
    assert [(each.content, each.created_at[:19]) for each in memories] == [
        ("user: Port 0", "2024-05-02T00:00:00"),
        ("user: Port 1", "2024-05-02T00:00:01"),
    ]
    assert (question.recall(memories[:1]), question.recall(memories[1:])) == (0, 1)


async def test_the_notes_benchmark_plays_an_agent_that_acts_on_similar(tmp_path):
    texts = {
        "old": "Invoices are rendered by wkhtmltopdf in the worker",
        "new": "The worker swapped wkhtmltopdf for Typst",
    }
    project = {
        "today": "2024-03-03",
        "memories": [
            {"key": key, "content": text, "created_at": f"2024-03-0{day}T10:00:00Z", "tags": []}
            for day, (key, text) in enumerate(texts.items(), 1)
        ],
        "questions": [{"query": "invoices rendered", "kind": "corrected", "answers": ["new"], "stale": ["old"]}],
    }
    figures = {}
    for acting in False, True:
        (tmp_path / str(acting)).mkdir()
        figures |= await notes.ours(project, tmp_path / str(acting), False, None, acting)
    names = "right first", "stale without its correction", "right first, acting on `similar`"
    assert [figures[name] for name in names] == [False, False, True]
