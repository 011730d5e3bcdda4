"""Targets without labels (Steyvers et al., 2025): the share of a question's samples that agree."""

from collections import Counter

from credence.concurrency import together
from credence.fitting.asks import Ask
from credence.fitting.rollouts import Rollout
from credence.sampling.embedder import Embedder
from credence.sampling.sameness import cluster_numbers

SAMPLES, FEWEST_SAMPLES = 10, 4


async def agreements(rollouts: list[Rollout], embedder: Embedder) -> dict[Rollout, float]:
    """For each answer, the share of its question's other answers that say the same."""
    by_ask: dict[Ask, list[Rollout]] = {}
    for rollout in rollouts:
        by_ask.setdefault(rollout.ask, []).append(rollout)
    numbers = await together(
        cluster_numbers(ask.messages, [r.answer.said for r in some], embedder) for ask, some in by_ask.items()
    )
    shares: dict[Rollout, float] = {}
    for some, clusters in zip(by_ask.values(), numbers, strict=True):
        sizes = Counter(clusters)
        shares |= {r: (sizes[c] - 1) / max(len(some) - 1, 1) for r, c in zip(some, clusters, strict=True)}
    return shares
