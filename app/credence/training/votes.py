"""What the sampling routes need: their calibrators, the default rule, and evidence for error bounds."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
from sklearn.linear_model import LogisticRegression

from credence.adapter.format import Evidence, Record, SampleScope, ScaFit, VoteFit
from credence.adapter.readout import Logistic
from credence.adapter.scope import DEFAULT_TEMPERATURE, narrowing_of
from credence.policies.rules import replay, while_gain_expected
from credence.policies.sca import Spread
from credence.policies.vote_state import VoteState
from credence.training.readout import has_both_kinds
from credence.training.sample_sets import SampleSet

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

    wanted = fmean(majority(order.record) for sample_set in sample_sets for order in sample_set.orders())
    records = [order.record for sample_set in sample_sets for order in sample_set.orders(greedy_first=True)]
    chosen, accuracy = fit, -1.0
    for least_gain in _GAINS:
        trial = fit.model_copy(update={"least_gain": float(least_gain)})
        stops = [
            (record, *replay(while_gain_expected(trial), record, len(record.ballots))) for record in records
        ]
        spent = fmean(len(state.ballots) / len(record.ballots) for record, state, _ in stops)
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
    rows, labels = [], []
    for order in (order for sample_set in sample_sets for order in sample_set.orders()):
        for state in _states(order.record):
            clusters, scores = [b.cluster for b in state.ballots], [b.score for b in state.ballots]
            spread = Spread.of(order.answers[: len(scores)], clusters, scores, state.temperature)
            rows.append(spread.evidence())
            labels.append(order.record.right[spread.likeliest()])
    right = _logistic(np.array(rows), labels)
    return ScaFit(scope=_scope(sample_sets), right=right) if right else None


def gather_evidence(sample_sets: list[SampleSet], with_votes: bool) -> Evidence:
    """A bound needs independent cases, so each kind of record is kept once for a question or passage."""
    kept: dict[str, dict[object, Record]] = {"calibration": {}, "held_out": {}}
    for sample_set in sample_sets:
        ask, record = sample_set.ask, sample_set.record
        if ask.source.several_answers or (
            ask.question.reply is not None and ask.source.log_temperature is None
        ):
            continue
        found = kept[ask.part]
        if record.greedy_first:
            alone = record.in_order([0]).model_copy(update={"temperature": 0.0, "greedy_first": False})
            found.setdefault((ask.question.group, 0), alone)
        if record.temperature == DEFAULT_TEMPERATURE and record.samples:
            found.setdefault((ask.question.group, 1), record.in_order(record.samples[:1]))
            if with_votes and ask.vote_temperature == record.temperature and record.greedy_first:
                found.setdefault(ask.question.group, record)
    return Evidence(**{part: list(records.values()) for part, records in kept.items()})


def _sampled(sample_sets: list[SampleSet]) -> list[SampleSet]:
    return [
        sample_set
        for sample_set in sample_sets
        if sample_set.ask.part == "calibration" and len(sample_set.record.samples) > 1
    ]


def _states(record: Record) -> Iterator[VoteState]:
    for count in range(1, len(record.ballots) + 1):
        yield VoteState(record.temperature, record.among_options, record.ballots[:count], record.greedy_first)


def _scope(sample_sets: list[SampleSet]) -> SampleScope:
    temperatures = [sample_set.record.temperature for sample_set in sample_sets]
    most = max(len(sample_set.record.samples) for sample_set in sample_sets)
    return SampleScope(
        max_samples=most,
        min_temperature=min(temperatures),
        max_temperature=max(temperatures),
        narrowing=narrowing_of(sample_sets[0].ask.settings),
    )


def _logistic(features: np.ndarray, labels: list[bool], weights: np.ndarray | None = None) -> Logistic | None:
    if not has_both_kinds(np.array(labels)):
        return None
    model = LogisticRegression(solver="newton-cholesky").fit(features, labels, weights)
    return Logistic(weights=model.coef_[0].round(5).tolist(), bias=round(model.intercept_.item(), 5))
