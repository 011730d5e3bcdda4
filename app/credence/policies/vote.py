"""One answer from many samples."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace

from credence import types
from credence.adapter.calibration import Ballot
from credence.adapter.claims import vote_features
from credence.adapter.scope import temperature_of
from credence.answers.embedder import Embedder
from credence.policies.choices import Job, Sample
from credence.policies.draws import Drawer, is_dropped
from credence.policies.rules import Rule, weighted_vote
from credence.policies.vote_state import VoteState
from credence.scoring import doubts
from credence.scoring.confidence import Confidence, Doubt
from credence.types import Cluster, Vote

# Every progress event lists the samples so far, so each is cut to this many characters.
_EXCERPT = 200


@dataclass(frozen=True)
class VotePlan:
    rule: Rule
    max_samples: int
    at_once: int
    greedy_first: bool
    long_rule: Rule = weighted_vote  # the fitted rules know only answers that can agree


@dataclass(frozen=True)
class Outcome:
    chosen: Sample
    vote: Vote


async def hold_vote(
    job: Job, plan: VotePlan, embedder: Embedder, number: int, report: Callable[[Outcome], Awaitable[None]]
) -> Outcome:
    """`number` tells the votes of one request apart. `report` is told how things stand after each sample."""
    indices = range(number * plan.max_samples, (number + 1) * plan.max_samples)
    drawer = Drawer(job, embedder, indices[0] if plan.greedy_first else None)
    state = VoteState(temperature_of(job.request), drawer.clusters.among_options)
    voters: list[Sample] = []
    others: list[Sample] = []
    ballot, stop_reason = 0, None

    def summary(reason: str | None) -> Vote:
        order = (-state.weights()).argsort(kind="stable").tolist() if voters else []
        return Vote(
            samples_used=len(voters) + len(others),
            samples_failed=drawer.failed,
            stop_reason=reason,
            clusters=_clusters(state, voters, order, ballot if reason else None),
            samples=[
                types.Sample(
                    answer=voter.text[: None if reason else _EXCERPT],
                    score=voter.confidence.score,
                    calibrated=voter.confidence.calibrated,
                    cluster=order.index(own.cluster),
                )
                for voter, own in zip(voters, state.ballots, strict=True)
            ],
        )

    async with aclosing(drawer.draws(indices, plan.at_once)) as draws:
        async for draw in draws:
            score = draw.sample.confidence.score
            if draw.cluster is None or score is None:
                others.append(draw.sample)
                state.dropped += is_dropped(draw.sample)
            else:
                voters.append(draw.sample)
                state.greedy_first |= draw.is_greedy
                state.ballots.append(
                    Ballot(draw.cluster, score, draw.sample.confidence.reason == "truncated")
                )
            if voters:
                ballot, stop_reason = (
                    plan.long_rule if voters[0].confidence.basis == "claims" else plan.rule
                )(state)
            await report(Outcome(draw.sample, summary(None)))
            if stop_reason:
                break
    if voters and plan.max_samples == 1:
        chosen = voters[0]
    elif voters:
        confidence = _confidence_of(voters[ballot].confidence, job, state, ballot)
        chosen = replace(voters[ballot], confidence=confidence)
    else:  # a whole answer without a score serves better than one that was cut
        chosen = min(others, key=is_dropped)
    return Outcome(chosen, summary(stop_reason or "max_samples"))


def _confidence_of(own: Confidence, job: Job, state: VoteState, ballot: int) -> Confidence:
    """The best of several scores is inflated by the choosing, so the vote has a calibrator of its own."""
    scorer, calibration = job.scorer, job.scorer.calibration()
    fit, drawn = calibration.votes, len(state.ballots) + state.dropped
    is_other = fit and not fit.scope.covers(job.request, drawn, scorer.sampling_defaults)
    of_sampling = doubts.SAMPLED_OTHERWISE if is_other else None
    if own.basis == "claims":
        others = [b.score for i, b in enumerate(state.ballots) if i != ballot]
        return _confidence_of_long(own, job, others, of_sampling)
    if fit is None:
        return own.with_score(own.score, own.doubt or doubts.headless("votes"))
    doubt = scorer.doubt_of("votes", own, calibration) or of_sampling
    return own.with_score(round(float(state.chances(fit)[state.ballots[ballot].cluster]), 4), doubt)


def _confidence_of_long(
    own: Confidence, job: Job, others: list[float], of_sampling: Doubt | None
) -> Confidence:
    tap = job.scorer.tap_fit
    if not (others and own.score):
        return own
    if not (tap and tap.long and tap.long.vote):
        return own.with_score(own.score, own.doubt or doubts.headless("long_vote"))
    score = round(float(tap.long.vote(vote_features(own.score, others))), 4)
    return own.with_score(score, job.scorer.doubt_of("long_vote", own, tap) or of_sampling)


def _clusters(state: VoteState, voters: list[Sample], order: list[int], chosen: int | None) -> list[Cluster]:
    if not voters:
        return []
    counts, weights = state.counts(), state.weights()
    return [
        Cluster(
            answer=voters[state.best_of(cluster)].text[: _EXCERPT if chosen is None else None],
            count=int(counts[cluster]),
            weight=round(float(weights[cluster]), 4),
            chosen=chosen is not None and state.ballots[chosen].cluster == cluster,
        )
        for cluster in order
    ]
