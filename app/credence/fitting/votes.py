"""What the sampling routes need: their calibrators, the default rule, and evidence for error bounds."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
from sklearn.linear_model import LogisticRegression

from credence.fitting.polls import Poll
from credence.fitting.readout import has_both_kinds
from credence.sampling.rules import replay, while_hopeful
from credence.sampling.sca import Spread
from credence.sampling.tally import Tally
from credence.scoring.adapter import Evidence, Record, SampleScope, ScaFit, VoteFit
from credence.scoring.readout import Logistic
from credence.scoring.scope import DEFAULT_TEMPERATURE, narrowing_of

_FEWEST_QUESTIONS = 40
_HOPES = np.geomspace(0.1, 0.002, 18).round(4)  # from the fewest samples to the most
_HORIZON = 3  # samples
# The default rule spends this share of the samples that a full vote takes, and more only where it would
# otherwise be less accurate than a plain majority of all.
_BUDGET = 0.3


def fit_votes(polls: list[Poll]) -> VoteFit | None:
    polls = [poll for poll in _sampled(polls) if not poll.ask.source.several_answers]
    full = [poll for poll in polls if poll.ask.vote_temperature == poll.record.temperature]
    if len(full) < _FEWEST_QUESTIONS:
        return None
    records = [
        order.record
        for poll in polls
        for greedy_first in (False, True)
        for order in poll.orders(greedy_first)
    ]
    runs = [[(tally, tally.evidence()) for tally in _tallies(record)] for record in records]
    right = _logistic(
        np.vstack([evidence for run in runs for _, evidence in run]),
        [
            record.right[tally.best_of(c)]
            for record, run in zip(records, runs, strict=True)
            for tally, evidence in run
            for c in range(len(evidence))
        ],
    )
    if right is None:
        return None
    # What stopping costs is judged by the chances a few samples later, which are far less noisy than grades.
    prospects, regrets = [], []
    for run in runs:
        chances = [right(evidence) for _, evidence in run]
        for (tally, _), now, later in zip(run, chances, chances[_HORIZON:], strict=False):
            prospects.append(tally.prospects(now))
            regrets.append(later.max() - later[now.argmax()])
    if not any(regrets):
        return None
    weights = np.concatenate([regrets, 1 - np.array(regrets)])
    hope = _logistic(np.array(prospects * 2), [True] * len(regrets) + [False] * len(regrets), weights)
    return (
        _within_budget(VoteFit(scope=_scope(full), right=right, hope=hope, least_hope=0), full)
        if hope
        else None
    )


def _within_budget(fit: VoteFit, polls: list[Poll]) -> VoteFit:
    def majority(record: Record) -> bool:
        clusters = [ballot.cluster for ballot in record.ballots]
        return record.right[clusters.index(int(np.bincount(clusters).argmax()))]

    wanted = fmean(majority(order.record) for poll in polls for order in poll.orders())
    records = [order.record for poll in polls for order in poll.orders(greedy_first=True)]
    chosen, accuracy = fit, -1.0
    for least_hope in _HOPES:
        trial = fit.model_copy(update={"least_hope": float(least_hope)})
        stops = [(record, *replay(while_hopeful(trial), record, len(record.ballots))) for record in records]
        spent = fmean(len(tally.ballots) / len(record.ballots) for record, tally, _ in stops)
        if spent > _BUDGET and accuracy >= wanted:
            break
        chosen, accuracy = trial, fmean(record.right[ballot] for record, _, ballot in stops)
    return chosen


def fit_sca(polls: list[Poll]) -> ScaFit | None:
    polls = [
        poll
        for poll in _sampled(polls)
        if poll.ask.source.several_answers or poll.ask.vote_temperature == poll.record.temperature
    ]
    if len(polls) < _FEWEST_QUESTIONS:
        return None
    rows, labels = [], []
    for order in (order for poll in polls for order in poll.orders()):
        for tally in _tallies(order.record):
            clusters, scores = [b.cluster for b in tally.ballots], [b.score for b in tally.ballots]
            spread = Spread.of(order.answers[: len(scores)], clusters, scores, tally.temperature)
            rows.append(spread.evidence())
            labels.append(order.record.right[spread.likeliest()])
    right = _logistic(np.array(rows), labels)
    return ScaFit(scope=_scope(polls), right=right) if right else None


def gather_evidence(polls: list[Poll], with_votes: bool) -> Evidence:
    """A bound needs independent cases, so each kind of record is kept once for a question or passage."""
    kept: dict[str, dict[object, Record]] = {"calibration": {}, "held_out": {}}
    for poll in polls:
        ask, record = poll.ask, poll.record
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


def _sampled(polls: list[Poll]) -> list[Poll]:
    return [poll for poll in polls if poll.ask.part == "calibration" and len(poll.record.samples) > 1]


def _tallies(record: Record) -> Iterator[Tally]:
    for count in range(1, len(record.ballots) + 1):
        yield Tally(record.temperature, record.among_options, record.ballots[:count], record.greedy_first)


def _scope(polls: list[Poll]) -> SampleScope:
    temperatures = [poll.record.temperature for poll in polls]
    most = max(len(poll.record.samples) for poll in polls)
    return SampleScope(
        max_samples=most,
        min_temperature=min(temperatures),
        max_temperature=max(temperatures),
        narrowing=narrowing_of(polls[0].ask.settings),
    )


def _logistic(features: np.ndarray, labels: list[bool], weights: np.ndarray | None = None) -> Logistic | None:
    if not has_both_kinds(np.array(labels)):
        return None
    model = LogisticRegression(solver="newton-cholesky").fit(features, labels, weights)
    return Logistic(weights=model.coef_[0].round(5).tolist(), bias=round(model.intercept_.item(), 5))
