"""Continuations, votes and the figures of segments, on data whose truth is known."""

import random
import re
from fractions import Fraction

import numpy as np
import pytest

from credence.adapter.calibration import Ballot, Record, SampleScope
from credence.data.collector import Collector
from credence.data.source import Source
from credence.data.template import RequestTemplate
from credence.evaluation.metrics import ece
from credence.evaluation.segment_rows import ASKED, STREAMED, SegmentRow
from credence.evaluation.segment_summary import savings, summarise_segments
from credence.policies.rules import replay, weighted_vote, while_gain_expected
from credence.training.examples import Table
from credence.training.plan import PlannedRequest, plan_requests, with_votes
from credence.training.recipe import Continuations, Recipe, Votes
from credence.training.rollouts import RolloutCollector
from credence.training.sample_sets import SampleSet, sample_sets_of
from credence.training.tree import grow_trees
from credence.training.votes import fit_votes
from questions.word_problems import _shapes, word_problems
from support import recipe_of


def test_each_shape_of_word_problem_has_the_answer_that_its_name_says():
    rng = random.Random(0)
    for _ in range(200):
        for name, (*numbers, result) in _shapes(rng).items():
            formula = (
                name.removeprefix("decimal ").replace("% of ", "/100*").replace("b less a%", "b-a/100*b")
            )
            values = dict(zip("abcd", map(Fraction, numbers), strict=False))
            assert float(eval(formula, values)) == pytest.approx(result), name
            assert min(*numbers, result) >= 0
    assert not any(
        re.search("[{}]", problem.question)
        for problem in [*word_problems(2000), *word_problems(1000, "stories.toml")]
    )


class CountedStates:
    name = "test"

    async def state(self, token_ids):
        return np.float32([len(token_ids)])


@pytest.fixture
async def grow(fake, store, tmp_path, embedder):
    fake.text, fake.continuation = "Think.\n\nIt is 1.", "More.\n\nIt is 2."
    source = Source(data="generated:word-problems", questions=12, samples=1, max_tokens=40)
    [model] = await fake.engine.models()
    collector = RolloutCollector(Collector(fake.engine, model, store), CountedStates())
    rollouts = await collector.collect(
        plan_requests(recipe_of([source], votes=Votes(questions=0)), tmp_path), 4
    )
    return lambda budget: grow_trees(
        rollouts, collector, embedder, Continuations(token_budget=budget, samples=2)
    )


@pytest.mark.parametrize("budget", [0, 63, 200, 500])
async def test_continuations_keep_within_the_budget_and_are_not_drawn_twice(grow, fake, budget):
    before = fake.tokens_sent
    trees = await grow(budget)
    spent = fake.tokens_sent - before
    assert budget - 2 * 32 < spent <= budget
    assert [[b.answer for b in tree] for tree in await grow(budget)] == [[b.answer for b in t] for t in trees]
    assert fake.tokens_sent - before == spent


async def test_a_continuation_labels_the_prefixes_from_its_origin_on(grow):
    trees = await grow(10_000)
    first, deepest = trees[0][0], trees[-1][0]
    assert first.answer.text == "Think.\n\nMore.\n\nIt is 2."
    assert deepest.answer.text == "Think.\n\nMore.\n\nMore.\n\nIt is 2."
    assert [p.tokens for p, kinds in deepest.prefixes.items() if "paragraph" in kinds] == [15, 22]
    assert Table.of("question", [deepest], {}).places == []


def synthetic_polls(count, rng):
    """Right samples agree, wrong ones scatter, and a score is a noisy hint."""
    source, sample_sets = Source(data="x"), []
    for question in word_problems(count):
        right = rng.random(8) < rng.beta(1, 2)
        scores = 1 / (1 + np.exp(1.4 - right - rng.normal(size=8)))
        ballots = [
            Ballot(0 if r else int(rng.integers(1, 12)), s) for r, s in zip(right, scores, strict=True)
        ]
        record = Record(temperature=1, among_options=False, ballots=ballots, right=right.tolist())
        sample_sets.append(
            SampleSet(
                PlannedRequest(source, question, [], {}, "calibration", 1),
                [None] * 8,
                record.in_order(range(8)),
            )
        )
    return sample_sets


def test_a_fitted_rule_is_calibrated_for_its_choice_and_matches_a_majority_with_fewer_samples():
    rng = np.random.default_rng(0)
    fit = fit_votes(synthetic_polls(200, rng))
    records = [poll.record for poll in synthetic_polls(1200, rng)]
    stops = [replay(while_gain_expected(fit), record, 8) for record in records]
    right = np.array([record.right[ballot] for record, (_, ballot) in zip(records, stops, strict=True)])
    chances = np.array([state.chances(fit)[state.ballots[ballot].cluster] for state, ballot in stops])
    majority = [
        r.right[
            r.ballots.index(max(r.ballots, key=lambda b, r=r: sum(o.cluster == b.cluster for o in r.ballots)))
        ]
        for r in records
    ]
    assert ece(right, chances) < 0.06
    assert right.mean() > np.mean(majority) - 0.02
    assert np.mean([len(state.ballots) for state, _ in stops]) < 6
    assert fit_votes(synthetic_polls(10, rng)) is None


async def test_votes_are_fitted_on_twice_the_samples_and_on_narrowed_ones(fake, store, tmp_path, embedder):
    source = Source(data="generated:word-problems", questions=120, samples=1, prefixes=False)
    asks = with_votes(plan_requests(recipe_of([source]), tmp_path), Votes(samples=4, temperatures=[1]))
    [model] = await fake.engine.models()
    rollouts = await RolloutCollector(Collector(fake.engine, model, store), CountedStates()).collect(asks, 8)
    sets = await sample_sets_of(dict.fromkeys(rollouts, (0.5, True)), embedder, {})
    drawn = {
        (one.ask.part, len(one.record.samples), one.ask.vote.get("top_p"))
        for one in sets
        if one.record.temperature == one.ask.vote_temperature
    }
    of_calibration = {("calibration", *way) for way in [(4, None), (8, None), (4, 0.9), (4, 0.8)]}
    assert drawn == {("held_out", 4, None), *of_calibration}


@pytest.mark.parametrize(
    ("defaults", "settings", "is_covered"),
    [
        ({}, {"top_k": -1}, True),
        ({}, {"top_p": 0.95, "top_k": 64}, True),
        ({}, {"top_p": 0.5}, False),
        ({}, {"top_p": 0}, False),
        ({}, {"top_k": 5}, False),
        ({}, {"min_p": 0.1}, False),
        ({"top_p": 0.6}, {}, True),
        ({"top_p": 0.6}, {"top_p": 1}, False),
    ],
)
def test_a_vote_is_covered_between_the_narrowings_that_the_fit_drew(defaults, settings, is_covered):
    others = [{"top_p": 0.8, "top_k": 20}]
    scope = SampleScope(max_samples=16, min_temperature=1, max_temperature=1, other_narrowings=others)
    assert scope.covers(defaults | settings | {"temperature": 1}, 16, defaults) == is_covered


def test_a_replayed_vote_counts_the_samples_that_were_no_answer():
    ballots = [Ballot(0, 0.6)] * 3
    record = Record(
        temperature=1, among_options=False, ballots=ballots, right=[True] * 3, dropped_per_ballot=5 / 3
    )
    states = [replay(weighted_vote, record, most)[0] for most in (8, 5, 1)]
    assert [(len(state.ballots), state.dropped) for state in states] == [(3, 5), (2, 3), (1, 0)]


def test_requests_out_of_scope_borrow_a_context_for_a_template_that_needs_one(tmp_path):
    (tmp_path / "rag.csv").write_text("question,answer,context\nWho?,Ann,Ann built it.")
    template = RequestTemplate(messages=[{"role": "system", "content": "Use this: {context}"}])
    asks = plan_requests(
        Recipe(sources=[Source(data="rag.csv")], out_of_scope={"requests": 9}), tmp_path, template
    )
    assert len({ask.question.group for ask in asks}) == 10
    bare = [ask for ask in asks[1:] if not ask.question.messages]
    assert {ask.messages[0]["content"] for ask in bare} == {"Use this: Ann built it."}


def test_what_nobody_sized_grows_with_the_questions():
    def sized(questions, **parts):
        (recipe := Recipe(**parts)).size_to(questions)
        return recipe.votes.questions, recipe.continuations.token_budget

    assert [sized(600), sized(1000), sized(30_000)] == [(140, 12_000), (200, 20_000), (480, 40_000)]
    assert sized(600, votes={"questions": 480}, continuations={"token_budget": 10**6}) == (480, 10**6)


def steps(right, scores, group="g"):
    signals = {
        STREAMED: np.array(scores),
        "running x": np.full(len(scores), 0.5),
        ASKED: 1 - np.array(scores),
    }
    return SegmentRow(group, 0, right, [10 * (i + 1) for i in range(len(scores))], signals, 0)


def test_savings_count_only_the_tokens_after_a_cut():
    trials = [
        steps(True, [0.1, 0.9]),
        *[steps(True, [0.5, 0.0])] * 19,
        steps(False, [0.6, 0.4, 0.9, 0.9]),
        steps(False, [0.9, 0.1]),
    ]
    result = savings(trials, STREAMED)
    assert (result["threshold"], result["right_cut"], result["saved"]) == (0.5, 0.05, round(20 / 60, 4))


def test_each_answer_counts_once_at_each_place_before_its_end():
    result = summarise_segments([steps(True, [0.2, 0.9], "a"), steps(False, [0.4] * 9, "b")])
    row = result["signals"][STREAMED]
    assert [row[place]["auroc"] for place in ("first", "last_but_one", "last", "average")] == [0, 0, 1, 0]
    assert result["gains"]["over_logprobs"]["value"] == -0.5
