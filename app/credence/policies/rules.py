"""When to stop sampling, and which answer to give. A rule is asked after each sample."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from credence.adapter.calibration import Record, VoteFit
from credence.policies.vote_state import VoteState

# GrACE-ES's threshold, for a model whose adapter has no fitted rule.
PUBLISHED_THRESHOLD = 0.8

StopReason = Literal["threshold", "confident", "hopeless", "max_samples"]


class Verdict(NamedTuple):
    ballot: int  # the index of the sample to give if no more are drawn
    stop_reason: StopReason | None = None  # None: draw another


Rule = Callable[[VoteState], Verdict]


def weighted_vote(state: VoteState) -> Verdict:
    """GrACE-SC: each sample votes for its answer with its score."""
    return Verdict(state.best_of(int(state.weights().argmax())))


def first_above(threshold: float) -> Rule:
    """GrACE-ES: one score above the threshold settles it, or else the weighted vote."""

    def rule(state: VoteState) -> Verdict:
        if state.ballots[-1].score > threshold:
            return Verdict(len(state.ballots) - 1, "threshold")
        return weighted_vote(state)

    return rule


def while_gain_expected(fit: VoteFit) -> Rule:
    """Go on while a few more samples are expected to add enough accuracy.

    That gain is small when the leader is all but sure, and also when the model does not know.
    """

    def rule(state: VoteState) -> Verdict:
        chances = state.chances(fit)
        leader = int(chances.argmax())
        if fit.expected_gain(state.prospects(chances)) >= fit.least_gain:
            return Verdict(state.best_of(leader))
        return Verdict(state.best_of(leader), "confident" if chances[leader] >= 0.5 else "hopeless")

    return rule


def early_stop_rule(fit: VoteFit | None, threshold: float | None) -> Rule:
    if threshold is None and fit:
        return while_gain_expected(fit)
    return first_above(PUBLISHED_THRESHOLD if threshold is None else threshold)


def replay(rule: Rule, record: Record, max_samples: int) -> tuple[VoteState, int]:
    """The tally at which a rule would have stopped on stored samples, and the ballot that it would give."""
    state = VoteState(record.temperature, record.among_options, greedy_first=record.greedy_first)
    for count, ballot in enumerate(record.ballots, 1):
        state.ballots.append(ballot)
        state.dropped = min(record.dropped_among(count), max_samples - count)
        verdict = rule(state)
        if verdict.stop_reason or count + state.dropped == max_samples:
            break
    return state, verdict.ballot
