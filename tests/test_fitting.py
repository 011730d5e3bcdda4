"""Fitting's files, mathematics and bookkeeping, on data whose truth is known."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import expit

from credence.answers.grading import is_right
from credence.data.collector import Collector, require_same_model
from credence.data.run_store import RunStore
from credence.data.source import OUT_OF_SCOPE, Source
from credence.errors import CredenceError, EngineError
from credence.evaluation.intervals import score_metrics
from credence.evaluation.metrics import auroc
from credence.scoring.matching import shipped_adapters
from credence.shipped import RECIPES
from credence.training.examples import Examples
from credence.training.output_embedding import OutputEmbedding, load_output_embedding
from credence.training.plan import plan_requests
from credence.training.probe import binned_targets
from credence.training.readout import fit_calibrator, fit_readout
from credence.training.recipe import load_recipe
from credence.training.rollouts import RolloutCollector
from credence.training.rows import choose_rows
from credence.training.scope_tests import fit_scope_tests
from credence.training.splits import split_groups
from credence.training.states import RecoveredStates, TappedStates, check_states
from questions.facts import fact_questions
from support import MODEL, recipe_of, user

ROW = {"question": "Où?", "answers": ["Paris"]}


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_every_everyday_fact_is_asked_once_and_not_given_away():
    questions = fact_questions()
    assert len({question.identity for question in questions}) == len(questions)
    assert [q.question for q in questions if not is_right(q, f"It is {q.answers[0]}.")] == []
    assert not any(is_right(question, question.question) for question in questions)


def test_each_shipped_adapter_was_made_by_its_recipe():
    for adapter in shipped_adapters():
        recipe, *steps = [load_recipe(p) for p in sorted(RECIPES.glob(f"{adapter.name}*.toml"), reverse=True)]
        assert recipe.model == adapter.base_model
        recipe.for_model(recipe.model)
        # A later step fits the head for supplied answers anew.
        sources = [source for source in recipe.all_sources if not (steps and source.supplied)]
        sources += [source for step in steps for source in step.sources]
        asked, fitted = Counter(), Counter()
        for summary in adapter.data:
            fitted[summary.source] += summary.questions
        for source in sources:
            asked[source.name] += source.questions or fitted[source.name]
        assert {source.name for source in sources if not source.optional} <= fitted.keys()
        has_replies = (
            "factscore",
            "begin",
            "edits",
            "supplied-answers",
        )  # these count replies, not questions
        fitted = {name: count for name, count in fitted.items() if not any(n in name for n in has_replies)}
        for name, count in fitted.items():
            # A repeated question counts once. A family that a source covers, as Python, is not out of scope.
            assert (0.7 if name == OUT_OF_SCOPE else 0.9) * asked[name] <= count <= asked[name], name
        assert adapter.fitting["continuation_tokens"] <= recipe.continuations.token_budget


def test_a_split_does_not_depend_on_order_or_repeats():
    groups = [str(number) for number in range(1000)]
    parts = split_groups(groups)
    assert parts == split_groups(groups[::-1] * 2)
    assert Counter(parts.values()) == {"readout": 600, "calibration": 250, "held_out": 150}


def test_a_binned_target_is_the_accuracy_of_its_bin():
    scores, labels = np.array([0.11, 0.19, 0.15, 0.95, 1.0]), np.array([True, False, False, True, True])
    assert binned_targets(scores, labels) == pytest.approx([1 / 3, 1 / 3, 1 / 3, 1, 1])


def test_rows_that_make_up_the_probe_are_the_ones_chosen():
    rows = np.random.default_rng(0).normal(size=(300, 200)).astype(np.float32)
    direction = 2 * (rows[17] - rows[0]) - (rows[251] - rows[0])
    assert set(choose_rows(rows, np.eye(200), direction, 3)) == {0, 17, 251}


def test_a_readout_recovers_known_probabilities_that_differ_by_source_through_noisy_logits():
    rng = np.random.default_rng(0)
    embedding = OutputEmbedding(rng.normal(size=(2000, 160)).astype(np.float32) / 4)
    sides = rng.choice([-1, 1], size=9000)
    units = rng.normal(size=(9000, 160))
    states = (units + 1 + sides[:, None] * rng.normal(size=160)).astype(np.float32)
    numbers = rng.normal(size=(9000, 34)).astype(np.float32)
    # The first statistic counts for one source and against the other, which no linear model can follow.
    truth = expit(units @ rng.normal(size=160) / 8 + sides * numbers[:, 0] - 1)
    examples = Examples(states, numbers, 1.0 * (rng.random(9000) < truth), np.arange(9000), sides.astype(str))
    train, calibration, test = (examples.select(part) for part in np.split(np.arange(9000), [6000, 7500]))
    readout, _ = fit_readout(train, embedding, np.arange(2000))
    calibrator = fit_calibrator(
        calibration.logits(embedding, readout), calibration.labels, np.full(1500, True)
    )
    inputs = test.inputs(embedding, readout.rows)
    scores = calibrator(readout.logits(inputs))
    assert np.abs(scores - truth[7500:]).mean() < 0.08
    assert auroc(test.labels, scores) > auroc(test.labels, truth[7500:]) - 0.03
    inputs[:, :127] += rng.normal(0, 0.05, size=(1500, 127))
    assert np.abs(calibrator(readout.logits(inputs)) - scores).mean() < 0.01


def test_logits_that_rank_backwards_calibrate_to_the_accuracy():
    calibrator = fit_calibrator(np.arange(10.0), np.arange(10) < 3, np.full(10, True))
    assert calibrator(np.array([-5.0, 5.0])) == pytest.approx([0.3, 0.3])


def test_a_calibrator_takes_its_level_from_all_rows_and_its_slope_from_the_unseen():
    logits, unseen = np.tile([-1.0, 1.0], 1100), np.arange(2200) < 200
    place = np.arange(2200) // 2 % 10
    labels = np.where(unseen, place < np.where(logits > 0, 8, 5), place < np.where(logits > 0, 6, 0))
    calibrator = fit_calibrator(logits, labels, unseen)
    assert calibrator.slope == pytest.approx(np.log(4) / 2, abs=0.01)
    assert calibrator(logits).mean() == pytest.approx(labels.mean())


def test_an_untied_embedding_is_read_from_its_own_shard_alone(tmp_path):
    shards = {"model.embed_tokens.weight": "absent.safetensors", "lm_head.weight": "head.safetensors"}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    save_file({"lm_head.weight": np.eye(3, dtype=np.float16)}, tmp_path / "head.safetensors")
    assert load_output_embedding(str(tmp_path)).rows.tolist() == np.eye(3).tolist()


async def test_reads_alone_recover_the_state_and_expose_another_embedding(embedded):
    embedding = load_output_embedding(MODEL)
    token_ids = await embedded.tokenize(MODEL, user("Why?"))
    exact = await TappedStates(embedded, MODEL, await embedded.open_tap(MODEL, None), embedding).state(
        token_ids
    )
    recovered = RecoveredStates(embedded, MODEL, embedding)
    assert np.linalg.norm(await recovered.state(token_ids) - exact) < 0.1 * np.linalg.norm(exact)
    await check_states(recovered, embedded, MODEL, embedding)
    other = OutputEmbedding(embedding.rows[::-1])
    with pytest.raises(CredenceError, match="--weights"):
        await check_states(RecoveredStates(embedded, MODEL, other), embedded, MODEL, other)


class FailingStates:
    name = "test"

    def __init__(self, states_left):
        self.states_left = states_left

    async def state(self, token_ids):
        self.states_left -= 1
        if self.states_left < 0:
            raise EngineError("The engine died.")
        return np.float32(token_ids[:2])


async def test_no_answer_is_generated_twice_after_a_failure_or_a_new_source(tmp_path, fake, store):
    sums = Source(data="generated:arithmetic", questions=10, samples=0, prefixes=False)
    own = Source(data=write_rows(tmp_path / "own.jsonl", [ROW]).name, samples=0, prefixes=False)

    async def collect(sources, states):
        [model] = await fake.engine.models()
        return await RolloutCollector(Collector(fake.engine, model, store), states).collect(
            plan_requests(recipe_of(sources), tmp_path), 1
        )

    with pytest.raises(EngineError):
        await collect([sums], FailingStates(4))
    assert len(fake.chats) == 5
    first = await collect([sums], FailingStates(6))
    second = await collect([own, sums], FailingStates(1))
    assert len(fake.chats) == 11
    again, before = (
        [(r.answer, [s().tolist() for s in r.states.values()]) for r in rs] for rs in (second, first)
    )
    assert again[1:] == before


async def test_a_question_too_long_for_the_context_is_left_out(tmp_path, embedded, store, caplog):
    write_rows(tmp_path / "q.jsonl", [ROW, ROW | {"context": "word " * 9000}])
    asks = plan_requests(recipe_of([Source(data="q.jsonl", samples=0, max_tokens=2)]), tmp_path)
    [model] = await embedded.models()
    [rollout] = await RolloutCollector(Collector(embedded, model, store), FailingStates(2)).collect(asks, 2)
    assert rollout.ask.question.context is None
    assert "q.jsonl is left out" in caplog.text


async def test_a_run_does_not_resume_on_other_weights(fake, store):
    await require_same_model(fake.engine, "fake", store)
    await require_same_model(fake.engine, "fake", store)
    fake.weights = 1
    with pytest.raises(CredenceError, match="--run-file"):
        await require_same_model(fake.engine, "fake", store)


def test_a_run_file_from_a_later_release_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "run")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(CredenceError, match="run format 2"):
        RunStore(tmp_path / "run")


def test_a_scope_test_flags_new_requests_of_its_family_and_hardly_any_question():
    rng = np.random.default_rng(0)

    def states(count, shift):
        return rng.standard_normal((count, 6)) + shift * np.eye(6)[0]

    def request(number, family):
        return SimpleNamespace(ask=SimpleNamespace(question=SimpleNamespace(group=str(number)))), family

    requests = [request(n, "poems" if n >= 1000 else "") for n in range(1100)]
    tests, found = fit_scope_tests(np.vstack([states(1000, 0), states(100, 4)]), requests)
    assert list(tests) == ["poems"]
    assert (tests["poems"](states(2000, 4)) > 0.5).mean() > 0.9
    assert max((tests["poems"](states(2000, 0)) > 0.5).mean(), found["questions_flagged"]) < 0.025


def test_a_baseline_that_ranks_backwards_is_turned_round_and_calibrated():
    rng = np.random.default_rng(0)
    labels = rng.random(2000) < 0.3
    backwards = expit(4 - labels + rng.standard_normal(2000))
    found = score_metrics(labels, rng.random(2000), {"asking": backwards}, np.arange(2000))["baselines"][
        "asking"
    ]
    assert found["auroc"] == pytest.approx(1 - auroc(labels, backwards), abs=1e-3)
    assert found["ece"] < 0.03
