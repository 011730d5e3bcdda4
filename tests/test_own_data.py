"""Fitting on users' own traffic: templates, logs, bare questions and few labels."""

import json
import random

import numpy as np
import pytest
from scipy.special import expit

from credence.adapter.format import load_adapter
from credence.adapter.readout import Calibrator, Expert, Readout
from credence.answers.question import Question
from credence.data.files.loading import load_questions
from credence.data.files.tables import Layout
from credence.data.retrieval import with_distractors
from credence.data.source import Source
from credence.data.supplied import with_supplied_answers
from credence.data.template import RequestTemplate
from credence.engines.http_client import HttpClient
from credence.engines.selection import open_embedded
from credence.errors import CredenceError, RequestError
from credence.evaluation.metrics import auroc, ece, risk_coverage
from credence.evaluation.pairs import pair_figures
from credence.training.collection import require_no_thinking
from credence.training.examples import Examples
from credence.training.output_embedding import OutputEmbedding
from credence.training.plan import plan_requests
from credence.training.readout import adapt_readout
from support import command, recipe_of, serve, user
from tiny_models import tiny_model, write_log

WHY = Question(question="Why {x}?", answers=["So"])
SYSTEM = {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv", "Log;;\r\nPROMPT;Model Answer;Is Correct\r\nWhy?;So;TRUE\r\n\r\nWhy?;No;0\r\n"),
        ("log.csv", "question,answer,verdict\nWhy?,So,right\nWhy?,No,Wrong\n"),
        (
            "log.json",
            json.dumps(
                [
                    {"messages": [*user("Why?"), {"role": "assistant", "content": t}], "correct": t == "So"}
                    for t in ("So", "No")
                ]
            ),
        ),
    ],
)
def test_logged_replies_keep_their_grades(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    found = [(q.question, q.reply, q.right, q.answers) for q in load_questions(tmp_path / name)]
    assert found == [("Why?", "So", True, []), ("Why?", "No", False, [])]


@pytest.mark.parametrize(
    "content",
    [
        'Question\nWhy, then?\n"How, so?"\n',
        "Questions\nid;question\n1;Why, then?\n2;How, so?\n",
        'question,\n"Why, then?",\n"How, so?",',
        "Questions\nquestion\nWhy, then?\nHow, so?",
    ],
)
def test_bare_questions_keep_their_commas(tmp_path, content):
    (tmp_path / "q.csv").write_text(content)
    assert [q.question for q in load_questions(tmp_path / "q.csv", Layout(labelled=False))] == [
        "Why, then?",
        "How, so?",
    ]


@pytest.mark.parametrize(
    ("turn", "asked"),
    [([], "Why {x}?"), (user("Q: {question}"), "Q: Why {x}?"), (user("An old one"), "Why {x}?")],
)
def test_a_template_takes_the_question_and_keeps_its_settings(turn, asked):
    template = RequestTemplate(messages=[SYSTEM, *turn], stream=True, model="m", tools=[1])
    assert (template.chat(WHY), template.settings) == ([SYSTEM, *user(asked)], {"tools": [1]})


def test_retrieval_shows_a_passage_once_and_leaves_out_some_answers():
    questions = [
        Question(question=f"Code {n}?", answers=[f"k{n}x"], context=f"Safe {n} opens with k{n}x.")
        for n in range(200)
    ]
    made = with_distractors(questions, 600, None)
    for question in made:
        assert (question.question.replace("Code ", "k").replace("?", "x") in question.context) == bool(
            question.answers
        )
    assert 0.1 < np.mean([not question.answers for question in made]) < 0.4
    contexts = " ".join({question.context for question in made})
    assert max(contexts.count(question.context) for question in questions) == 1


def test_supplied_answers_share_a_wording_and_just_one_is_right():
    pool = [
        Question(question=f"Capital of land {n}?", answers=[city])
        for n, city in enumerate(["Rome", "Rome", "Oslo", "Bern", "Riga"])
    ]
    made = with_supplied_answers(pool[:1], pool, Source(data="", wrong_answers=3))
    wording = made[0].reply.replace("Rome", "{}")
    assert {(q.reply, q.right) for q in made} == {
        (wording.format(c), c == "Rome") for c in ("Rome", "Oslo", "Bern", "Riga")
    }


def test_few_labels_recalibrate_a_readout_and_keep_its_ranking():
    rng = np.random.default_rng(0)
    embedding = OutputEmbedding(rng.normal(size=(20, 40)).astype(np.float32))
    states, numbers = (
        rng.normal(size=(4400, 40)).astype(np.float32),
        rng.normal(size=(4400, 1)).astype(np.float32),
    )
    expert = Expert(source="", bias=2, gate_bias=0, weights=[0] * 19 + [3], gate_weights=[0] * 20)
    old = Readout(rows=list(range(20)), calibrator=Calibrator(), experts=[expert])
    right = 1.0 * (rng.random(4400) < expit(numbers[:, 0] - 1))
    examples = Examples(states, numbers, right, np.arange(4400), np.full(4400, ""))
    new, _ = adapt_readout(old, examples.select(np.arange(400)), embedding)
    test = examples.select(np.arange(400, 4400))
    before, after = (expit(test.logits(embedding, readout)) for readout in (old, new))
    assert ece(test.labels, before) > 0.3
    assert ece(test.labels, after) < 0.05
    assert auroc(test.labels, after) > auroc(test.labels, before) - 0.005


def test_the_figures_of_pairs_and_thresholds():
    found = pair_figures(
        [(0, 1), (1, 2), (2, 0)], np.array([0.9, 0.2, 0.1]), [0.5, 0.0, 1.0], [True, False, True]
    )
    assert found == {"pairs": 3, "auc_c": 0.5, "auc_a": 1.0}
    answered, error = risk_coverage(np.array([True, False, True, False]), np.array([0.9, 0.5, 0.5, 0.1]))
    assert (answered.tolist(), error.tolist()) == ([0.25, 0.75, 1], [0, 1 / 3, 0.5])


async def test_logs_are_refused_for_a_model_that_thinks(tmp_path, fake):
    fake.reasoning = "Hm"
    [model] = await fake.engine.models()
    [ask] = plan_requests(recipe_of([Source(data=write_log(tmp_path / "log.jsonl", 1).name)]), tmp_path)
    with pytest.raises(CredenceError, match="thinks before it answers"):
        await require_no_thinking(fake.engine, model.name, ask)


async def test_labels_that_are_all_alike_are_refused_before_the_model_loads(tmp_path):
    (tmp_path / "log.csv").write_text(
        "question,reply,right\n" + "".join(f"Q{n}?,a,yes\n" for n in range(300))
    )
    with pytest.raises(CredenceError, match="300 of 300 answers are right"):
        await command("fit", "--model", "absent", "--data", tmp_path / "log.csv", "--out", tmp_path / "a")


async def test_bare_questions_then_a_few_labels_under_a_template(tmp_path):
    """A random model is held to two digits, so that its samples agree on some questions and not on others."""
    model, rng = tiny_model("qwen3", tmp_path / "model"), random.Random(0)
    biased = {"logit_bias": {"33": 60, "34": 60}}
    (tmp_path / "template.json").write_text(json.dumps(biased | {"messages": [SYSTEM], "max_tokens": 1}))
    rows = [f"How many in box {rng.random()}?" for _ in range(330)]
    (tmp_path / "bare.csv").write_text("\n".join(["question", *rows[:200]]))
    (tmp_path / "few.csv").write_text("\n".join(["question,answer", *(f"{row},1" for row in rows[200:])]))
    common = ["--model", model, "--request-template", tmp_path / "template.json", "--out-of-scope", 0]
    common += ["--run-file", tmp_path / "run"]
    bare = ["--data", tmp_path / "bare.csv", "--no-labels", "--samples", 4]
    await command("fit", *common, *bare, "--out", tmp_path / "a")
    await command(
        "fit", *common, "--data", tmp_path / "few.csv", "--from", tmp_path / "a", "--out", tmp_path / "b"
    )
    request = {"messages": [SYSTEM, *user("How many in box 0.5?")]}
    with open_embedded(model) as engine:

        async def reason(folder, body, route="confidence/score"):
            async with (
                serve(engine, [load_adapter(tmp_path / folder)]) as server,
                HttpClient(server.url) as client,
            ):
                return (await client.call(route, body))["confidence"]["reason"]

        found = [
            await reason("a", request | biased),
            await reason("b", request | biased),
            await reason("b", request),
        ]
        assert found == ["no_labels", None, "out_of_scope"]
        with pytest.raises(RequestError, match="labels"):
            await reason("a", request | {"confidence": {"abstain_below": 0.5}}, "chat/completions")

    tasks = ["--lora-task", "stated", "--lora-task", "pairwise"]
    await command("fit", *common, *bare, *tasks, "--out", tmp_path / "c")
    with open_embedded(model) as engine:
        async with serve(engine, [load_adapter(tmp_path / "c")]) as server, HttpClient(server.url) as client:
            chat = request | biased | {"max_tokens": 1, "temperature": 0}
            usual, stated = [
                (await client.call("chat/completions", chat | {"confidence": {"method": method}}))["choices"][
                    0
                ]["confidence"]
                for method in ("cnf", "stated")
            ]
            there, back = [
                await client.call("confidence/compare", {"a": user(a), "b": user(b), "method": "pairwise"})
                for a, b in (rows[:2], rows[1::-1])
            ]
    assert stated["method"] == "stated"
    assert 0 < stated["score"] != usual["score"]
    assert (there["probability"], {there["choice"], back["choice"]}) == (back["probability"], {"a", "b"})
