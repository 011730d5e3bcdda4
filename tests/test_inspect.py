"""`credence inspect`, and the summary that `fit` and `eval` share with it."""

import json

import pytest
from typer.testing import CliRunner

from credence.cli import app
from credence.data.selection import load_source
from credence.data.source import Source

TABLE = "id,question,answers,gold,response\n1,Who?,Ada,Bo,It is Ada.\n2,\x1b[2JWhy?,So,No,Perhaps\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "q.csv").write_text(TABLE)
    return tmp_path / "q.csv"


def inspect(path, *options):
    return CliRunner().invoke(app, ["inspect", "--data", str(path), *options], color=True)


def test_json_rows_have_the_verdict_of_the_rules(path):
    first, second = map(json.loads, inspect(path, "--json").stdout.splitlines())
    expected = {"question": "Who?", "answers": ["Ada"], "task": "short", "reply": "It is Ada.", "right": True}
    assert first == expected | {"messages": [], "choices": [], "context": None, "settings": {}}
    assert (second["question"], second["right"]) == ("\x1b[2JWhy?", False)


def test_fit_and_eval_print_the_same_summary_and_ask_ungraded_replies_again(path, capsys):
    shown = inspect(path).stdout
    for part in (
        "2 rows",
        "answers = `answers`",
        "ignored  `id`, `gold`",
        "--column answers=gold",
        "\\x1b[2JWhy?",
    ):
        assert part in shown
    assert [q.reply for q in load_source(Source(data=path.name), path.parent)] == [None, None]
    assert tuple(capsys.readouterr()) == ("", shown)
    named = Source(data=path.name, columns={"reply": "response"})
    assert [q.reply for q in load_source(named, path.parent)] == ["It is Ada.", "Perhaps"]


def test_an_error_cannot_steer_the_terminal(path):
    path.write_text("question,reply,right\nWho?,Ada,\x1b[2J\n")
    result = inspect(path)
    assert "says `\\x1b[2J`" in result.exception.code
