"""The stated-confidence and pairwise tasks of Steyvers et al. (2025): each teaches one next token."""

import random
from dataclasses import dataclass

import numpy as np

from credence.adapter.lora import Vocabulary, pair_chat
from credence.concurrency import map_bounded
from credence.engines.base import Engine
from credence.hashing import digest
from credence.training.probe import binned_targets
from credence.training.rollouts import Rollout

_NOISE = 0.05
_PAIRS_A_QUESTION, _MOST_PAIRS = 4, 4000


@dataclass(frozen=True)
class TrainingExample:
    token_ids: list[int]
    rows: list[int]  # the tokens that may come next. Only they are read, so the loss is over them alone
    wanted: int  # its place among those
    group: str


def stated_examples(
    greedy: list[Rollout], agreement: dict[Rollout, float], targets: dict[Rollout, float], words: Vocabulary
) -> list[TrainingExample]:
    """The number to say is the accuracy of the questions of like consistency, with a little noise."""
    accuracy = binned_targets(
        np.array([agreement[r] for r in greedy]), np.array([targets[r] for r in greedy])
    )
    noisy = accuracy + np.random.default_rng(0).uniform(-_NOISE, _NOISE, len(greedy))
    return [
        TrainingExample(r.answer.all_ids + words.cue_ids, words.digit_rows, int(digit), r.ask.question.group)
        for r, digit in zip(greedy, np.clip(10 * noisy, 0, 9).astype(int), strict=True)
    ]


def unequal_pairs(
    greedy: list[Rollout], merit: dict[Rollout, float], count: int
) -> list[tuple[Rollout, Rollout]]:
    """Up to `count` random pairs, without ties."""
    rng = random.Random(0)
    drawn = (rng.sample(greedy, 2) for _ in range(20 * count * (len(greedy) > 1)))
    return list(dict.fromkeys((a, b) for a, b in drawn if merit[a] != merit[b]))[:count]


async def pair_prompts(engine: Engine, model: str, pairs: list[tuple[Rollout, Rollout]]) -> list[list[int]]:
    async def prompt(pair: tuple[Rollout, Rollout]) -> list[int]:
        a, b = (rollout.ask for rollout in pair)
        return await engine.tokenize(model, pair_chat(a.messages, b.messages), a.settings)

    return await map_bounded(prompt, pairs, 32)


async def pairwise_examples(
    engine: Engine, model: str, greedy: list[Rollout], agreement: dict[Rollout, float], words: Vocabulary
) -> list[TrainingExample]:
    """Each pair comes in both orders, so that neither letter is worth learning."""
    drawn = unequal_pairs(greedy, agreement, min(_PAIRS_A_QUESTION * len(greedy), _MOST_PAIRS))
    pairs = list(dict.fromkeys(order for a, b in drawn for order in ((a, b), (b, a))))
    return [
        TrainingExample(prompt, words.side_rows, int(agreement[b] > agreement[a]), _group_of(a, b))
        for (a, b), prompt in zip(pairs, await pair_prompts(engine, model, pairs), strict=True)
    ]


def _group_of(*pair: Rollout) -> str:
    return digest("".join(sorted(rollout.ask.question.identity for rollout in pair)))
