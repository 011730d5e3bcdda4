"""When to stop sampling, and which answer to give. A rule is asked after each sample."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from credence.sampling.tally import Tally
from credence.scoring.adapter import Record, VoteFit

# GrACE-ES's threshold, for a model whose adapter has no fitted rule.
PUBLISHED_THRESHOLD = 0.8

StopReason = Literal["threshold", "confident", "hopeless", "max_samples"]


class Verdict(NamedTuple):
    ballot: int  # the index of the sample to give if no more are drawn
    stop_reason: StopReason | None = None  # None: draw another


Rule = Callable[[Tally], Verdict]


def weighted_vote(tally: Tally) -> Verdict:
    """GrACE-SC: each sample votes for its answer with its score."""
    return Verdict(tally.best_of(int(tally.weights().argmax())))


def first_above(threshold: float) -> Rule:
    """GrACE-ES: one score above the threshold settles it, or else the weighted vote."""

    def rule(tally: Tally) -> Verdict:
        if tally.ballots[-1].score > threshold:
            return Verdict(len(tally.ballots) - 1, "threshold")
        return weighted_vote(tally)

    return rule


def while_hopeful(fit: VoteFit) -> Rule:
    """Go on while a few more samples are expected to add enough accuracy.

    That hope is small when the leader is all but sure, and also when the model does not know.
    """

    def rule(tally: Tally) -> Verdict:
        chances = tally.chances(fit)
        leader = int(chances.argmax())
        if fit.hope(tally.prospects(chances)) >= fit.least_hope:
            return Verdict(tally.best_of(leader))
        return Verdict(tally.best_of(leader), "confident" if chances[leader] >= 0.5 else "hopeless")

    return rule


def early_stop_rule(fit: VoteFit | None, threshold: float | None) -> Rule:
    if threshold is None and fit:
        return while_hopeful(fit)
    return first_above(PUBLISHED_THRESHOLD if threshold is None else threshold)


def replay(rule: Rule, record: Record, max_samples: int) -> tuple[Tally, int]:
    """The tally at which a rule would have stopped on stored samples, and the ballot that it would give."""
    tally = Tally(record.temperature, record.among_options, greedy_first=record.greedy_first)
    for ballot in record.ballots[:max_samples]:
        tally.ballots.append(ballot)
        verdict = rule(tally)
        if verdict.stop_reason:
            break
    return tally, verdict.ballot
