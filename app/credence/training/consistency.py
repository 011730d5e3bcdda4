"""Targets without labels (Steyvers et al., 2025): the share of a question's samples that agree."""

from collections import Counter

from credence.answers.embedder import Embedder
from credence.answers.equivalence import cluster_numbers
from credence.concurrency import gather_or_cancel
from credence.training.plan import PlannedRequest
from credence.training.rollouts import Rollout

SAMPLES, FEWEST_SAMPLES = 10, 4


async def agreements(rollouts: list[Rollout], embedder: Embedder) -> dict[Rollout, float]:
    """For each answer, the share of its question's other answers that say the same."""
    by_ask: dict[PlannedRequest, list[Rollout]] = {}
    for rollout in rollouts:
        by_ask.setdefault(rollout.ask, []).append(rollout)
    numbers = await gather_or_cancel(
        cluster_numbers(ask.messages, [r.answer.reply for r in some], embedder)
        for ask, some in by_ask.items()
    )
    shares: dict[Rollout, float] = {}
    for some, clusters in zip(by_ask.values(), numbers, strict=True):
        sizes = Counter(clusters)
        shares |= {r: (sizes[c] - 1) / max(len(some) - 1, 1) for r, c in zip(some, clusters, strict=True)}
    return shares
