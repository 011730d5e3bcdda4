"""The samples of each question, scored, graded and clustered as the server would."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from credence.concurrency import together
from credence.fitting.asks import Ask
from credence.fitting.rollouts import Rollout
from credence.sampling.embedder import Embedder
from credence.sampling.sameness import Clusters
from credence.scoring.adapter import Ballot, Record
from credence.scoring.transcript import Answer

# A question's samples could have come in any order, and each order is another case to fit on.
_ORDERS = 6


@dataclass(frozen=True)
class Poll:
    ask: Ask
    answers: list[Answer]
    record: Record

    def orders(self) -> Iterator["Poll"]:
        rng, count = random.Random(self.ask.question.seed), len(self.answers)
        for _ in range(min(_ORDERS, count)):
            order = rng.sample(range(count), count)
            yield Poll(self.ask, [self.answers[i] for i in order], reordered(self.record, order))


def reordered(record: Record, order: list[int]) -> Record:
    numbers: dict[int, int] = {}
    ballots = [record.ballots[i] for i in order]
    ballots = [b._replace(cluster=numbers.setdefault(b.cluster, len(numbers))) for b in ballots]
    return record.model_copy(update={"ballots": ballots, "right": [record.right[i] for i in order]})


async def take_polls(answers: dict[Rollout, tuple[float, bool]], embedder: Embedder) -> list[Poll]:
    """One for each question that the read-out never saw, at each of its temperatures."""
    samples: dict[tuple[Ask, float], list[Rollout]] = {}
    for rollout in answers:
        if rollout.ask.part != "readout" and rollout.role != "continuation":
            samples.setdefault((rollout.ask, rollout.temperature), []).append(rollout)

    async def take(ask: Ask, temperature: float, rollouts: list[Rollout]) -> Poll:
        clusters, numbers = Clusters(ask.messages, embedder), [0]
        if len(rollouts) > 1:
            claims = await together(clusters.claim({"content": r.answer.text}) for r in rollouts)
            numbers = list(map(clusters.add, claims))
        record = Record(
            temperature=temperature,
            among_options=clusters.among_options,
            ballots=[
                Ballot(number, round(answers[r][0], 4), r.answer.truncated)
                for number, r in zip(numbers, rollouts, strict=True)
            ],
            right=[answers[rollout][1] for rollout in rollouts],
        )
        return Poll(ask, [rollout.answer for rollout in rollouts], record)

    return await together(take(*key, rollouts) for key, rollouts in samples.items())
