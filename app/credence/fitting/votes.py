"""What the sampling routes need: their calibrators, the default rule, and evidence for error bounds."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
from sklearn.linear_model import LogisticRegression

from credence.fitting.polls import Poll, reordered
from credence.fitting.readout import has_both_kinds
from credence.sampling.rules import replay, while_hopeful
from credence.sampling.sca import Spread
from credence.sampling.tally import Tally
from credence.scoring.adapter import Evidence, Record, SampleScope, ScaFit, VoteFit
from credence.scoring.readout import Logistic
from credence.scoring.scope import DEFAULT_TEMPERATURE

_FEWEST_QUESTIONS = 40
_HOPES = np.geomspace(0.3, 0.005, 25).round(4)  # from the fewest samples to the most
# The default rule aims this far above a plain majority's accuracy, so that it is not under it by chance.
_ACCURACY_MARGIN = 0.01


def fit_votes(polls: list[Poll]) -> VoteFit | None:
    polls = [poll for poll in _sampled(polls) if not poll.ask.source.several_answers]
    full = [poll for poll in polls if poll.ask.vote_temperature == poll.record.temperature]
    if len(full) < _FEWEST_QUESTIONS:
        return None
    steps = [
        (tally, order.record) for poll in polls for order in poll.orders() for tally in _tallies(order.record)
    ]
    right = _logistic(
        np.vstack([tally.evidence() for tally, _ in steps]),
        [record.right[tally.best_of(c)] for tally, record in steps for c in range(len(tally.counts()))],
    )
    if right is None:
        return None
    prospects, helped = [], []
    for tally, record in steps:
        if later := record.right[len(tally.ballots) : len(tally.ballots) + 1]:
            chances = right(tally.evidence())
            prospects.append(tally.prospects(chances.max()))
            helped.append(later[0] and not record.right[tally.best_of(int(chances.argmax()))])
    if (hope := _logistic(np.array(prospects), helped)) is None:
        return None
    fit = VoteFit(scope=_scope(full), right=right, hope=hope, least_hope=0)
    return _cheapest(fit, [order.record for poll in full for order in poll.orders()])


def _cheapest(fit: VoteFit, records: list[Record]) -> VoteFit:
    """The rule that draws the fewest samples and is still more accurate than a plain majority of all."""

    def majority(record: Record) -> bool:
        clusters = [ballot.cluster for ballot in record.ballots]
        return record.right[clusters.index(int(np.bincount(clusters).argmax()))]

    wanted = fmean(map(majority, records)) + _ACCURACY_MARGIN
    for least_hope in _HOPES:
        fit = fit.model_copy(update={"least_hope": float(least_hope)})
        rule = while_hopeful(fit)
        if fmean(record.right[replay(rule, record, len(record.ballots))[1]] for record in records) >= wanted:
            break
    return fit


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
        if ask.source.several_answers:
            continue
        if record.temperature in (0, DEFAULT_TEMPERATURE):
            kept[ask.part].setdefault((ask.question.group, record.temperature), reordered(record, [0]))
        if (
            with_votes
            and ask.vote_temperature == record.temperature == DEFAULT_TEMPERATURE
            and record.is_vote
        ):
            kept[ask.part].setdefault(ask.question.group, record)
    return Evidence(**{part: list(records.values()) for part, records in kept.items()})


def _sampled(polls: list[Poll]) -> list[Poll]:
    return [poll for poll in polls if poll.ask.part == "calibration" and poll.record.is_vote]


def _tallies(record: Record) -> Iterator[Tally]:
    for count in range(1, len(record.ballots) + 1):
        yield Tally(record.temperature, record.among_options, record.ballots[:count])


def _scope(polls: list[Poll]) -> SampleScope:
    temperatures = [poll.record.temperature for poll in polls]
    most = max(len(poll.answers) for poll in polls)
    return SampleScope(max_samples=most, min_temperature=min(temperatures), max_temperature=max(temperatures))


def _logistic(features: np.ndarray, labels: list[bool]) -> Logistic | None:
    if not has_both_kinds(np.array(labels)):
        return None
    model = LogisticRegression(solver="newton-cholesky").fit(features, labels)
    return Logistic(weights=model.coef_[0].round(5).tolist(), bias=round(model.intercept_.item(), 5))
