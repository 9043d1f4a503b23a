import os
import subprocess
import sys

import pytest

from tests.harness import COMMAND, cli, cli_json
from tests.transfer.stored import SAMPLES, lines, write


def test_the_summary_says_what_was_found_where_it_went_and_how_to_undo_it():
    said = cli("import", SAMPLES / "hanzo.json").stdout
    for expected in "Found Hanzo JSON export", "Imported 6 memories", "recall --scope project/loom":
        assert expected in said
    undo = said.rpartition("To undo: hanzo-recall ")[2].split()
    assert undo[-1] in cli("import", "--list").stdout
    assert "removed 6 memories" in cli(*undo).stdout


def test_pipes_carry_only_the_lines_and_a_broken_one_fails_the_command():
    done = cli("import", "-", input="oops\n" + lines({"content": "緑茶"}), check=False)
    assert done.returncode == 1
    assert "line 1: is not valid JSON" in done.stderr
    assert cli_json("export", "backup.jsonl") == {"count": 1, "file": "backup.jsonl"}
    with open("backup.jsonl", encoding="utf-8") as file:  # noqa: PTH123
        assert cli("export").stdout == file.read()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar():
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    file = write("a.jsonl", lines({"content": "One"}))
    subprocess.run([*COMMAND, "import", file], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"Importing" in shown.read(4096)
