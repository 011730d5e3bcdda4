"""Labels for a model's thoughts: at a checkpoint they are closed, and the answer that follows is graded."""

import random
from collections import Counter

from credence.adapter.scope import wants_json
from credence.long_runs import map_with_progress
from credence.scoring.thinking import checkpoints_in
from credence.training.rollouts import Rollout, RolloutCollector

_CHECKPOINTS_AN_ANSWER = 3


def thought_end_of(rollouts: list[Rollout]) -> list[int]:
    """The tokens with which this model most often goes from its thoughts to its answer."""
    answers = (r.answer for r in rollouts if r.answer.reasoning and r.answer.text.strip())
    endings = Counter(tuple(a.token_ids[a.thought_tokens : a.answer_start]) for a in answers)
    return list(next((ending for ending, _ in endings.most_common() if ending), ()))


async def force_answers(
    rollouts: list[Rollout], collector: RolloutCollector, closing: list[int], concurrency: int
) -> list[Rollout]:
    """A few checkpoints of each answer, drawn evenly. Thoughts that a token limit cut have them too."""
    forks = []
    for rollout in rollouts if closing else ():
        ask, answer = rollout.ask, rollout.answer
        # A continuation is plain text, which no schema or parser follows. A stored grade is of one reply.
        can_go_on = not wants_json(ask.settings) and ask.question.reply is None
        if rollout.role == "usual" and ask.source.use == "answers" and can_go_on:
            counts = checkpoints_in(answer.tokens, range(answer.thought_tokens - 1))
            drawn = random.Random(ask.question.seed).sample(counts, min(len(counts), _CHECKPOINTS_AN_ANSWER))
            forks += [(rollout, count) for count in sorted(drawn)]
    if not forks:
        return []
    found = await map_with_progress(
        lambda fork: collector.forced(*fork, closing), forks, concurrency, "Ending thoughts"
    )
    return [rollout for rollout in found if rollout]
