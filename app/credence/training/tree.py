"""FineCE's Monte Carlo labels: a prefix is as good as the share of its continuations that end right.

Answers are cut at a paragraph, the cut texts are clustered, and one of each cluster is continued several
times. Those continuations are cut at their next paragraph, and so on.
"""

from collections import deque
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from tqdm import tqdm

from credence.adapter.scope import settings_of
from credence.answers.embedder import Embedder
from credence.concurrency import gather_or_cancel
from credence.scoring.generation import Position
from credence.training.plan import PlannedRequest
from credence.training.recipe import Continuations
from credence.training.rollouts import Rollout, RolloutCollector

# Fixed, and not the fit's concurrency, so that the same budget always buys the same tree.
_PREFIXES_AT_ONCE = 16
# Beyond the seeds of a question's other samples.
_FIRST_SEED = 200


@dataclass(frozen=True)
class _Fork:
    parent: Rollout
    position: Position
    level: int


async def grow_trees(
    rollouts: list[Rollout], collector: RolloutCollector, embedder: Embedder, plan: Continuations
) -> list[list[Rollout]]:
    """The continuations of each prefix. Together they never take more tokens than the budget."""
    roots = deque(_roots(rollouts))
    forks: deque[_Fork] = deque()
    grown: list[list[Rollout]] = []
    left = plan.token_budget

    async def branch(fork: _Fork) -> list[Rollout]:
        first = fork.parent.ask.question.seed + _FIRST_SEED + fork.level * plan.samples
        return await gather_or_cancel(
            collector.continuation(fork.parent, fork.position, first + i) for i in range(plan.samples)
        )

    with tqdm(
        total=left, desc="Continuing", unit="token", mininterval=1, disable=not (left and roots)
    ) as bar:
        while True:
            while len(forks) < _PREFIXES_AT_ONCE and roots and left:
                forks += await _forks(roots.popleft(), 1, embedder, plan.clusters)
            wave: list[_Fork] = []
            reserved = 0
            while forks and len(wave) < _PREFIXES_AT_ONCE:
                reserved += plan.samples * collector.room_after(forks[0].parent, forks[0].position)
                if reserved > left:
                    break
                wave.append(forks.popleft())
            if not wave:
                return grown
            for fork, branches in zip(wave, await gather_or_cancel(map(branch, wave)), strict=True):
                spent = sum(len(b.answer.token_ids) - b.origin + (not b.answer.truncated) for b in branches)
                left -= spent
                bar.update(spent)
                grown.append(branches)
                if fork.level < plan.depth:
                    forks += await _forks(branches, fork.level + 1, embedder, plan.clusters)


def next_paragraph(rollout: Rollout) -> Position | None:
    ends = (p for p, strategies in rollout.prefixes.items() if "paragraph" in strategies)
    return next((position for position in ends if position.tokens > rollout.origin), None)


def _roots(rollouts: list[Rollout]) -> list[list[Rollout]]:
    """The sampled answers of each question, by turns for the read-out and for fitting look-ahead."""
    sampled: dict[PlannedRequest, list[Rollout]] = {}
    for rollout in sorted(rollouts, key=lambda rollout: rollout.ask.question.seed):
        ask = rollout.ask
        # A continuation is plain text, which no schema or parser follows.
        is_plain = ask.source.use == "answers" and ask.is_sampled and not settings_of(ask.settings)
        if (
            is_plain
            and not rollout.answer.reasoning
            and rollout.role == "usual"
            and rollout.temperature
            and next_paragraph(rollout)
        ):
            sampled.setdefault(rollout.ask, []).append(rollout)
    parts = (
        [group for ask, group in sampled.items() if ask.part == part] for part in ("readout", "calibration")
    )
    return list(filter(None, chain.from_iterable(zip_longest(*parts))))


async def _forks(siblings: list[Rollout], level: int, embedder: Embedder, clusters: int) -> list[_Fork]:
    by_text = {
        rollout.answer.text[: position.end]: _Fork(rollout, position, level)
        for rollout in siblings
        if (position := next_paragraph(rollout))
    }
    forks = list(by_text.values())
    if len(forks) <= clusters:
        return forks
    vectors = np.array(await gather_or_cancel(map(embedder.embed, by_text)))
    labels = AgglomerativeClustering(clusters).fit_predict(vectors)
    # The first of a cluster is a random draw from it. Its most typical member would be too often right.
    return [forks[index] for index in sorted(np.unique(labels, return_index=True)[1])]
