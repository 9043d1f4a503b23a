import json
from pathlib import Path

from click.testing import CliRunner

from hanzo_recall.cli.main import cli
from tests.harness import cli as process
from tests.harness import cli_json, contents


def run(*arguments, code=0, **options):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result.stdout if "--json" in arguments else result.output


def data(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options))


def test_a_memorys_whole_life():
    options = ["--tags", "a,b", "--metadata", '{"size": 9}', "--created-at", "2026-03-05", "--pinned"]
    saved = data("remember", "staging uses port 8081", *options)["id"]
    other = data("remember", "-", "--tag", "x", "--tag", "y", input="\ufefffrom a pipe")["id"]
    assert "staging uses port 8081" in run("recall", "which", "port?", "--where", '{"size": {"gt": 5}}')
    assert "keywords" in run("recall", "port", "--explain")
    assert contents(data("recall", "--tags", "x,y")) == ["from a pipe"]
    changed = data(
        "update", saved, "--content", "staging uses port 8082", "--no-pinned", "--tags", "", "--links", other
    )
    assert changed.keys().isdisjoint({"pinned", "tags"})
    assert changed["links"] == [{"id": other, "type": "related"}]
    assert "port 8081" in run("get", saved)
    assert "Forgot 1 memory" in run("forget", saved)
    assert json.loads(run("--json", "status"))["memories"] == 1
    assert data("restore", saved) == {"count": 1}
    assert data("forget", "--scope", "*", "--purge") == {"count": 2}
    assert "No memory has the id" in run("restore", saved, code=1)
    assert "Nothing found" in run("recall")


def test_stored_text_cannot_drive_the_terminal():
    sly = "title \x1b]0;owned\x07 and \x1b[2J"
    saved = data("remember", sly, "--tags", sly, "--thread", sly)["id"]
    for output in run("recall"), run("get", saved), run("get", sly, code=1):
        assert "\x1b" not in output
        assert "\\x1b" in output
    assert contents(data("recall")) == [sly]


def test_doctor_shows_what_is_in_effect_and_what_is_wrong(home):
    report = run("doctor")
    for words in str(home / ".hanzo" / "hanzo_config.json"), str(home / ".hanzo" / "memory.db"), "No problems":
        assert words in report
    Path("hanzo_config.json").write_text('{"enabled_backends": ["sqllite"]}')
    [problem] = data("doctor", code=1)["problems"]
    assert "sqllite" in problem


def test_every_command_has_help():
    for name in cli.list_commands(None):
        assert name in run("--help")
        assert "Usage:" in run(name, "--help")
    assert "Usage:" in process("hook", "-h", input="").stdout


def test_json_prints_a_failure_as_the_tool_would():
    assert data("get", "nope", code=1) == {"error": "No memory has the id nope. Use recall to find ids."}
    assert json.loads(run("token", "--json", "list")) == {"tokens": []}


def test_text_may_start_with_a_dash_but_a_misspelt_option_is_no_text():
    texts = ["- wash the dishes", "--force hurts here", "-5 degrees in the hall"]
    for text in texts:
        saved = data("remember", text, "--thread", "- a list", "--tags=to do")["id"]
        assert contents(data("recall", text, "--tags", "to do"))[0] == text
        assert data("get", saved)["thread"] == "- a list"
    assert "No such option" in run("recall", "dishes", "--tgas", "a", code=2)


def test_an_ascii_locale_takes_and_gives_any_text(monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    cli_json("remember", "café 图书馆", "--tags", "é")
    assert contents(cli_json("recall", "图书馆", "--tags", "é")) == ["café 图书馆"]
    assert "caf\\xe9" in process("recall").stdout


def test_a_deleted_working_directory_is_no_traceback():
    Path.cwd().rmdir()
    assert "working directory" in run("status", code=1)
