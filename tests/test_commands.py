"""The commands as users run them, on a real model."""

import json
import re

import pytest

from credence.adapter.format import load_adapter
from credence.engines.http_client import HttpClient
from credence.engines.vllm.engine import VllmEngine
from credence.errors import CredenceError
from questions.arithmetic import arithmetic_questions
from questions.word_problems import word_problems
from support import CREDENCE, MODEL, command, run, serve, user


def write_questions(path, questions):
    path.write_text("".join(question.model_dump_json() + "\n" for question in questions))
    return path


@pytest.fixture(params=["embedded", pytest.param("vllm", marks=pytest.mark.vllm)])
def engine_options(request):
    if request.param == "embedded":
        return ["--model", MODEL]
    client = request.getfixturevalue("vllm_client")
    return ["--engine-url", client.base_url, "--engine-api-key=" + client.api_key]


async def test_fit_then_eval_on_unseen_questions(tmp_path, engine_options, request, capsys, monkeypatch):
    sums = [q for q in arithmetic_questions(5000) if len(q.question) < 22 and int(q.answers[0]) <= 20]
    train = write_questions(tmp_path / "train.jsonl", sums[:260])
    test = write_questions(tmp_path / "test.jsonl", sums[260:340])
    common = [*engine_options, "--max-tokens", 16]
    questions = ["--data", train, "--samples", 0]
    fit = ["fit", *common, *questions, "--out-of-scope", 0, "--out", "adapter"]
    status, card, errors = await run(CREDENCE, *fit, cwd=tmp_path)
    assert status == 0, errors
    assert "| train.jsonl | 260 | 260 |" in card
    assert str(tmp_path) not in (tmp_path / "adapter/adapter.json").read_text()

    evaluate = ["eval", *common, "--data", test, "--adapter", "adapter"]
    monkeypatch.chdir(tmp_path)
    await command(*evaluate, "--json")
    report = json.loads(capsys.readouterr().out)
    [result] = report["results"]
    assert card.startswith(f"# {report['adapter']}\n")
    assert (result["answers"], result["unscored"], len(result["baselines"])) == (80, 0, 6)
    assert result["auroc_interval"][0] > 0.5

    with pytest.raises(CredenceError, match=r"fitted on every question of train\.jsonl"):
        await command("eval", *common, "--data", train, "--adapter", "adapter")

    await command(*evaluate)
    assert re.search(rf"Credence .*{result['auroc']:.3f}", capsys.readouterr().out)

    if "--engine-url" in engine_options:
        adapter = load_adapter(tmp_path / "adapter")
        engines = VllmEngine(request.getfixturevalue("vllm_client")), request.getfixturevalue("embedded")
        remote, local = [await confidences(engine, adapter, sums[340:350]) for engine in engines]
        assert {confidence["signal"] for confidence in remote + local} == {"tap"}
        assert [c["score"] for c in remote] == pytest.approx([c["score"] for c in local], abs=0.02)


async def confidences(engine, adapter, questions):
    async with serve(engine, [adapter]) as server, HttpClient(server.url) as client:
        asks = ({"messages": user(q.question), "temperature": 0, "max_tokens": 16} for q in questions)
        return [(await client.call("chat/completions", ask))["choices"][0]["confidence"] for ask in asks]


async def test_eval_measures_segments_and_sca(tmp_path, capsys):
    sums = [q for q in word_problems(3000)[1500:] if len(q.question) < 70 and float(q.answers[0]) < 12][:6]
    common = [
        "eval",
        "--model",
        MODEL,
        "--data",
        write_questions(tmp_path / "q.jsonl", sums),
        "--max-tokens",
        40,
    ]
    steps = [*common, "--segments", "periodic", "--segments", "sentence", "--lookahead", 1]
    status, output, errors = await run(CREDENCE, *steps, "--json", cwd=tmp_path)
    assert status == 0, errors
    periodic, sentence = json.loads(output)["results"][0]["segments"]
    assert (periodic["strategy"], periodic["segments"]) == ("periodic", 2)
    assert sentence["lookahead_tokens_a_token"] > 0
    assert {"Credence", "with look-ahead", "running lowest token", "asking the model"} < set(
        sentence["signals"]
    )

    await command(*common, "--sca", 2, "--max-tokens", 6, "--run-file", tmp_path / "run")
    assert re.search(r"mixed +│ 6 ", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "--out", "a", "--data", "few.jsonl", "--column", "question=Frage"], "no column `Frage`"),
        (["fit", "--out", "a", "--data", "few.jsonl"], "There are 5"),
        (["eval", "--data", "absent.jsonl"], "absent.jsonl: [Errno 2]"),
        (["serve", "--port", "0", "--adapter", "absent"], "Cannot read the adapter"),
        (["serve", "--engine", "embedded", "--engine-url", "http://127.0.0.1:8100"], "--engine embedded"),
    ],
)
async def test_bad_input_ends_in_a_message(tmp_path, arguments, cause):
    write_questions(tmp_path / "few.jsonl", arithmetic_questions(5))
    status, _, errors = await run(CREDENCE, *arguments, cwd=tmp_path)
    assert status != 0
    assert cause in errors
    assert "Traceback" not in errors


async def test_ask_prints_the_answer_and_its_confidence(server):
    status, output, _ = await run(CREDENCE, "ask", "What is the capital of France?", "--url", server.url)
    assert status == 0
    assert re.fullmatch(r".*Paris.*\n\nConfidence: 0\.\d\d\n", output, re.DOTALL)


async def test_ask_keeps_a_models_text_from_steering_the_terminal(fake):
    fake.text = "\x1b[2JHi"
    async with serve(fake.engine) as server:
        _, output, _ = await run(CREDENCE, "ask", "Well?", "--url", server.url)
    assert output.startswith("[2JHi\n\nConfidence: 0.78 (not calibrated) This model has no adapter")
