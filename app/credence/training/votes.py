"""What the sampling routes need: their calibrators, the default rule, and evidence for error bounds."""

from collections.abc import Iterator
from statistics import fmean, mode

import numpy as np
from sklearn.linear_model import LogisticRegression

from credence.adapter.calibration import Ballot, Evidence, Record, SampleScope, ScaFit, VoteFit
from credence.adapter.readout import Logistic
from credence.engines.base import NEUTRAL_SAMPLING, Json
from credence.evaluation.intervals import measure
from credence.hashing import digest
from credence.policies.rules import replay, weighted_vote, while_gain_expected
from credence.policies.sca import Spread
from credence.policies.vote_state import VoteState
from credence.training.readout import has_both_kinds
from credence.training.recipe import MOST_VOTE_SAMPLES
from credence.training.sample_sets import Graded, SampleSet
from credence.training.splits import Part

_FEWEST_QUESTIONS = 40
_GAINS = np.geomspace(0.1, 0.002, 18).round(4)  # from the fewest samples to the most
_HORIZON = 3  # samples
# The default rule spends this share of the samples that a full vote takes, and more only where it would
# otherwise be less accurate than a plain majority of all.
_BUDGET = 0.3


def fit_votes(sample_sets: list[SampleSet]) -> VoteFit | None:
    sample_sets = [
        sample_set for sample_set in _sampled(sample_sets) if not sample_set.ask.source.several_answers
    ]
    full = [
        sample_set
        for sample_set in sample_sets
        if sample_set.ask.vote_temperature == sample_set.record.temperature
    ]
    if len(full) < _FEWEST_QUESTIONS:
        return None
    records = [
        order.record
        for sample_set in sample_sets
        for greedy_first in (False, True)
        for order in sample_set.orders(greedy_first)
    ]
    runs = [[(state, state.evidence()) for state in _states(record)] for record in records]
    right = _logistic(
        np.vstack([evidence for run in runs for _, evidence in run]),
        [
            record.right[state.best_of(c)]
            for record, run in zip(records, runs, strict=True)
            for state, evidence in run
            for c in range(len(evidence))
        ],
    )
    if right is None:
        return None
    # What stopping costs is judged by the chances a few samples later, which are far less noisy than grades.
    prospects, regrets = [], []
    for run in runs:
        chances = [right(evidence) for _, evidence in run]
        for (state, _), now, later in zip(run, chances, chances[_HORIZON:], strict=False):
            prospects.append(state.prospects(now))
            regrets.append(later.max() - later[now.argmax()])
    if not any(regrets):
        return None
    weights = np.concatenate([regrets, 1 - np.array(regrets)])
    expected_gain = _logistic(
        np.array(prospects * 2), [True] * len(regrets) + [False] * len(regrets), weights
    )
    return (
        _within_budget(
            VoteFit(scope=_scope(full), right=right, expected_gain=expected_gain, least_gain=0), full
        )
        if expected_gain
        else None
    )


def _within_budget(fit: VoteFit, sample_sets: list[SampleSet]) -> VoteFit:
    def majority(record: Record) -> bool:
        clusters = [ballot.cluster for ballot in record.ballots]
        return record.right[clusters.index(int(np.bincount(clusters).argmax()))]

    usual = mode(len(sample_set.record.samples) for sample_set in sample_sets)  # some have twice as many
    wanted = fmean(
        majority(order.record.in_order(order.record.samples[:usual]))
        for sample_set in sample_sets
        for order in sample_set.orders()
    )
    records = [order.record for sample_set in sample_sets for order in sample_set.orders(greedy_first=True)]
    chosen, accuracy = fit, -1.0
    for least_gain in _GAINS:
        trial = fit.model_copy(update={"least_gain": float(least_gain)})
        stops = [(record, *replay(while_gain_expected(trial), record, usual)) for record in records]
        spent = fmean((len(state.ballots) + state.dropped) / usual for _, state, _ in stops)
        if spent > _BUDGET and accuracy >= wanted:
            break
        chosen, accuracy = trial, fmean(record.right[ballot] for record, _, ballot in stops)
    return chosen


def fit_sca(sample_sets: list[SampleSet]) -> ScaFit | None:
    sample_sets = [
        sample_set
        for sample_set in _sampled(sample_sets)
        if sample_set.ask.source.several_answers
        or sample_set.ask.vote_temperature == sample_set.record.temperature
    ]
    if len(sample_sets) < _FEWEST_QUESTIONS:
        return None
    rows, labels = zip(
        *(pair for one in sample_sets for order in one.orders() for pair in _spreads(order)), strict=True
    )
    right = _logistic(np.array(rows), list(labels))
    return ScaFit(scope=_scope(sample_sets), right=right) if right else None


def measure_votes(fit: VoteFit | None, sample_sets: list[SampleSet]) -> Json | None:
    """The metrics of a weighted vote's score on held-out questions."""
    rows = []
    for one in _sampled(sample_sets, "held_out") if fit else ():
        record = one.record.in_order(one.record.samples)
        state, index = replay(weighted_vote, record, MOST_VOTE_SAMPLES)
        assert fit
        rows.append(
            (record.right[index], state.chances(fit)[record.ballots[index].cluster], one.ask.question.group)
        )
    return measure(*map(np.array, zip(*rows, strict=True))) if rows else None


def measure_sca(fit: ScaFit | None, sample_sets: list[SampleSet]) -> Json | None:
    rows = []
    for one in _sampled(sample_sets, "held_out") if fit else ():
        *_, (evidence, right) = _spreads(next(one.orders()))
        assert fit
        rows.append((right, fit.right(evidence), one.ask.question.group))
    return measure(*map(np.array, zip(*rows, strict=True))) if rows else None


def gather_evidence(answers: Graded, sample_sets: list[SampleSet], all_unseen: bool = False) -> Evidence:
    """A bound needs independent cases, so each kind of record is kept once for a question or passage.

    `all_unseen`: the scores are cross-validated, so every question counts as held out.
    """
    kept: dict[str, dict[object, Record]] = {"readout": {}, "calibration": {}, "held_out": {}}
    # In an order that knows nothing of grades, since a file may list a question's right reply first.
    for rollout in sorted(answers, key=lambda r: digest(f"{r.ask.question.identity} {r.ask.question.reply}")):
        ask, (score, right) = rollout.ask, answers[rollout]
        if rollout.role == "usual" and not (ask.source.several_answers or ask.question.is_volunteered):
            ballot = Ballot(0, round(score, 4), rollout.answer.truncated)
            record = Record(
                temperature=rollout.temperature,
                among_options=False,
                ballots=[ballot],
                right=[right],
                own=ask.is_own,
            )
            kept["held_out" if all_unseen else ask.part].setdefault(
                (ask.question.group, rollout.temperature), record
            )
    for one in sample_sets:
        is_usual = one.ask.vote_temperature == one.record.temperature and not one.ask.vote_narrowing
        if is_usual and one.record.greedy_first:
            kept[one.ask.part].setdefault(one.ask.question.group, one.record)
    return Evidence(calibration=list(kept["calibration"].values()), held_out=list(kept["held_out"].values()))


def _spreads(order: SampleSet) -> Iterator[tuple[np.ndarray, bool]]:
    """After each sample, SCA's evidence and whether its answer is right."""
    for state in _states(order.record):
        clusters, scores = [b.cluster for b in state.ballots], [b.score for b in state.ballots]
        spread = Spread.of(order.answers[: len(scores)], clusters, scores, state.temperature)
        yield spread.evidence(), order.record.right[spread.likeliest()]


def _sampled(sample_sets: list[SampleSet], part: Part = "calibration") -> list[SampleSet]:
    return [one for one in sample_sets if one.ask.part == part and len(one.record.samples) > 1]


def _states(record: Record) -> Iterator[VoteState]:
    for count in range(1, len(record.ballots) + 1):
        ballots, dropped = record.ballots[:count], record.dropped_among(count)
        yield VoteState(record.temperature, record.among_options, ballots, record.greedy_first, dropped)


def _scope(sample_sets: list[SampleSet]) -> SampleScope:
    temperatures = [sample_set.record.temperature for sample_set in sample_sets]
    most = max(len(sample_set.record.samples) for sample_set in sample_sets)
    others = {tuple(sample_set.ask.vote_narrowing.items()) for sample_set in sample_sets}
    return SampleScope(
        max_samples=most,
        min_temperature=min(temperatures),
        max_temperature=max(temperatures),
        narrowing={
            k: v for k, v in sample_sets[0].ask.settings.items() if k in NEUTRAL_SAMPLING and v is not None
        },
        other_narrowings=[dict(items) for items in sorted(others - {()})],
    )


def _logistic(features: np.ndarray, labels: list[bool], weights: np.ndarray | None = None) -> Logistic | None:
    if not has_both_kinds(np.array(labels)):
        return None
    model = LogisticRegression(solver="newton-cholesky").fit(features, labels, weights)
    return Logistic(weights=model.coef_[0].round(5).tolist(), bias=round(model.intercept_.item(), 5))
