"""The stated-confidence and pairwise tasks of Steyvers et al. (2025): each teaches one next token."""

import random
from dataclasses import dataclass

import numpy as np

from credence.adapter.lora import Vocabulary, pair_chat
from credence.concurrency import map_bounded
from credence.engines.base import Engine
from credence.training.probe import binned_targets
from credence.training.rollouts import Rollout

_NOISE = 0.05


@dataclass(frozen=True)
class TrainingExample:
    token_ids: list[int]
    next_token: int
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
        TrainingExample(r.answer.all_ids + words.cue_ids, words.digit_rows[digit], r.ask.question.group)
        for r, digit in zip(greedy, np.clip(10 * noisy, 0, 9).astype(int), strict=True)
    ]


def unequal_pairs(greedy: list[Rollout], merit: dict[Rollout, float]) -> list[tuple[Rollout, Rollout]]:
    """About as many random pairs as there are questions, without ties."""
    rng = random.Random(0)
    drawn = (rng.sample(greedy, 2) for _ in range(20 * len(greedy) * (len(greedy) > 1)))
    return list(dict.fromkeys((a, b) for a, b in drawn if merit[a] != merit[b]))[: len(greedy)]


async def pair_prompts(engine: Engine, model: str, pairs: list[tuple[Rollout, Rollout]]) -> list[list[int]]:
    async def prompt(pair: tuple[Rollout, Rollout]) -> list[int]:
        a, b = (rollout.ask for rollout in pair)
        return await engine.tokenize(model, pair_chat(a.messages, b.messages), a.settings)

    return await map_bounded(prompt, pairs, 32)


async def pairwise_examples(
    engine: Engine, model: str, greedy: list[Rollout], agreement: dict[Rollout, float], words: Vocabulary
) -> list[TrainingExample]:
    pairs = unequal_pairs(greedy, agreement)
    return [
        TrainingExample(prompt, words.side_rows[agreement[b] > agreement[a]], a.ask.question.group)
        for (a, b), prompt in zip(pairs, await pair_prompts(engine, model, pairs), strict=True)
    ]
