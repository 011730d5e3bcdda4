"""What `fit` and `eval` leave behind: adapters, bounds and reports, and no damage to other files."""

import json
import resource
from contextlib import closing

import numpy as np
import pytest

from credence.adapter.format import FILE_NAME, load_adapter
from credence.answers.question import Question
from credence.data.run_store import RunStore
from credence.data.source import Source
from credence.engines.http_client import HttpClient
from credence.engines.selection import open_embedded
from credence.errors import CredenceError, RequestError
from credence.evaluation.client import EvalRow
from credence.evaluation.thresholds import served_risk, threshold_rows
from credence.files import exclusive
from credence.training.card import verdict
from support import CREDENCE, command, recipe_of, run, serve, user
from tiny_models import tiny_model, write_log


@pytest.fixture(scope="module")
async def fitted(tmp_path_factory):
    """A folder with a random model, and an adapter fitted on its logs at temperature 0.7."""
    folder = tmp_path_factory.mktemp("fitted")
    (folder / "template.json").write_text(json.dumps({"temperature": 0.7}))
    model = tiny_model("qwen3", folder / "model")
    await fit(folder, "base", write_log(folder / "log.jsonl", 400), "--model", model)
    return folder


async def fit(folder, name, data, *options):
    common = [
        "--request-template",
        folder / "template.json",
        "--run-file",
        folder / "run",
        "--out-of-scope",
        0,
    ]
    await command("fit", "--data", data, "--out", folder / name, *common, *options)
    return load_adapter(folder / name)


async def test_a_fit_on_logs_and_its_adaptation_bound_the_error_at_the_templates_temperature(fitted, capsys):
    adapted = await fit(
        fitted, "adapted", write_log(fitted / "few.jsonl", 150, 1000), "--from", fitted / "base"
    )
    assert "Verdict: the score beats the best free logprob signal" in capsys.readouterr().out
    request = {"messages": user("What is in box 9?"), "max_tokens": 2, "confidence": {"max_error": 0.5}}
    with open_embedded(str(fitted / "model")) as engine:
        for adapter in (load_adapter(fitted / "base"), adapted):
            async with serve(engine, [adapter]) as server, HttpClient(server.url) as client:
                [choice] = (await client.call("chat/completions", request | {"temperature": 0.7}))["choices"]
                assert choice["confidence"]["signal"] == "tap"
                with pytest.raises(RequestError, match=r"temperatures: \[0.7\]"):
                    await client.call("chat/completions", request | {"temperature": 1})


async def test_an_adapter_is_not_adapted_on_the_questions_that_it_learnt_from(fitted):
    grown = fitted / "grown.jsonl"
    grown.write_text((fitted / "log.jsonl").read_text() + write_log(grown, 120, 3000).read_text())
    assert (await fit(fitted, "grown", grown, "--from", fitted / "base")).data[0].questions == 120


async def test_adapting_on_greedy_and_shorter_answers_narrows_nothing(fitted):
    rows = map(json.loads, write_log(fitted / "short.jsonl", 150, 2000).read_text().splitlines())
    short = (json.dumps(row | {"response": row["response"].split()[-1]}) for row in rows)
    (fitted / "short.jsonl").write_text("\n".join(short))
    (fitted / "greedy.json").write_text('{"temperature": 0}')
    options = ["--from", fitted / "base", "--request-template", fitted / "greedy.json"]
    base, adapted = (
        load_adapter(fitted / "base"),
        await fit(fitted, "short", fitted / "short.jsonl", *options),
    )
    assert adapted.id != base.id
    assert (adapted.scope.max_temperature, adapted.scope.max_answer_tokens) == (
        0.7,
        base.scope.max_answer_tokens,
    )
    assert adapted.tap.heads.keys() == base.tap.heads.keys()


async def test_a_head_is_added_and_the_others_stay_as_they_were(fitted):
    base = load_adapter(fitted / "base")
    more = await fit(fitted, "more", fitted / "log.jsonl", "--from", fitted / "base", "--supplied")
    assert (
        more.readouts.keys() - base.readouts.keys()
        == more.tap.heads.keys() - base.tap.heads.keys()
        == {"supplied"}
    )
    for old, new in ((base, more), (base.tap, more.tap)):
        assert (new.evidence, new.held_out["all"], new.is_proven("supplied")) == (
            old.evidence,
            old.held_out["all"],
            True,
        )
    assert (more.readouts["answer"], more.tap.heads["answer"]) == (
        base.readouts["answer"],
        base.tap.heads["answer"],
    )


def test_a_verdict_is_no_kinder_than_the_held_out_figures(fitted):
    adapter = load_adapter(fitted / "base")
    adapter.tap.held_out["all"] |= {"gain_interval": [-0.02, 0.1], "brier_skill": -0.1, "answers": 5000}
    adapter.fitting["tap"]["answer"] |= {"auroc_with_half": 0.7, "auroc_with_all": 0.701}
    assert all(
        part in verdict(adapter)
        for part in ("is not shown to beat", "would add little", "`unproven`: answer")
    )


def test_a_fit_covers_the_models_own_temperature():
    recipe = recipe_of([Source(data="q.csv")])
    recipe.cover_default(0.6)
    assert (recipe.sources[0].temperatures, recipe.votes.temperatures[0]) == ([0.6, 1], 0.6)


async def test_a_fit_replaces_no_adapter_unasked_and_none_that_another_is_writing(fitted):
    before = (fitted / "base" / FILE_NAME).read_bytes()
    with pytest.raises(CredenceError, match="--overwrite"):
        await fit(fitted, "base", fitted / "log.jsonl")
    with exclusive(fitted / "base", ""), pytest.raises(CredenceError, match="Another fit"):
        await fit(fitted, "base", fitted / "log.jsonl", "--overwrite")
    assert (fitted / "base" / FILE_NAME).read_bytes() == before


async def test_a_report_replaces_a_report_and_nothing_else(fitted, tmp_path):
    data, report = write_log(tmp_path / "q.jsonl", 20, 5000), tmp_path / "report.html"
    (tmp_path / "link.html").symlink_to(data)
    before = data.read_bytes()
    common = [
        "eval",
        "--adapter",
        fitted / "base",
        "--data",
        data,
        "--run-file",
        tmp_path / "run",
        "--baseline-samples",
        0,
    ]
    for name in ("q.jsonl", "link.html", "run"):
        with pytest.raises(CredenceError, match="not a report"):
            await command(*common, "--report", tmp_path / name)
    for _ in range(2):
        await command(*common, "--report", report)
    assert (data.read_bytes(), "Choosing a threshold" in report.read_text()) == (before, True)


async def test_eval_measures_again_when_the_weights_change_behind_their_name(fake, tmp_path, capsys, caplog):
    (tmp_path / "q.csv").write_text("question,answer\nWhich city?,Paris\nWhich town?,Paris\n")
    found = []
    for fake.weights, fake.text in ((0, "Paris"), (0, "Rome"), (1, "Rome")):
        await command(
            "eval",
            "--engine-url",
            fake.url,
            "--data",
            tmp_path / "q.csv",
            "--run-file",
            tmp_path / "r",
            "--json",
        )
        found.append(json.loads(capsys.readouterr().out)["results"][0]["accuracy"])
    assert found == [1, 1, 0]
    assert "reply 'Rome', accepted ['Paris']" in caplog.text


async def test_a_full_disk_ends_in_a_message_and_spoils_no_adapter(fitted, tmp_path):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    status, _, errors = await run(
        CREDENCE, "fit", "--if-missing", "--out", tmp_path, preexec_fn=fill_the_disk
    )
    assert (status, "Cannot write" in errors, "Traceback" in errors, list(tmp_path.iterdir())) == (
        1,
        True,
        False,
        [],
    )
    with closing(RunStore(tmp_path / "run")) as store:
        store._database.execute("PRAGMA max_page_count = 3")
        with pytest.raises(CredenceError, match="disk is full"):
            store.put_vector("state", np.ones(10_000))


def test_the_reports_limits_hold_for_whichever_row_is_picked():
    """Every row's true error is a half, so a reader who wants less picks any row that claims it."""
    rng, misled = np.random.default_rng(0), 0
    questions = [Question(question=f"Q{number}?", answers=["a"]) for number in range(200)]
    for _ in range(200):
        graded = zip(questions, rng.random(200) < 0.5, rng.random(200), strict=True)
        rows = [
            EvalRow(question, {"temperature": t}, None, right, {"calibrated": True, "score": score})
            for question, right, score in graded
            for t in (0, 1)  # one question's answers go together, and must not count twice
        ]
        misled += any(row["bound"] < 0.5 for row in threshold_rows(rows))
    assert misled <= 10


def test_the_risk_curve_passes_through_every_row_of_the_table_of_thresholds():
    def row(number, score, right, calibrated):
        question = Question(question=f"Question {number}?", answers=["a"])
        return EvalRow(question, {"temperature": 0}, None, right, {"score": score, "calibrated": calibrated})

    cases = [(0.99, False, False), (0.85, True, True), (0.45, False, True), (0.25, True, True)]
    rows = [row(number, *case) for number, case in enumerate(cases)]
    table = {(found["answered"], found["error"]) for found in threshold_rows(rows)}
    assert table == set(zip(*served_risk(rows), strict=True))
    assert (0.25, 0) in table
