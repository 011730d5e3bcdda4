"""The samples of each question, scored, graded and clustered as the server would."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from credence.adapter.calibration import Ballot, Record
from credence.answers.embedder import Embedder
from credence.answers.equivalence import Clusters, cluster_numbers
from credence.concurrency import gather_or_cancel
from credence.scoring.generation import Generation
from credence.training.plan import PlannedRequest
from credence.training.rollouts import Rollout

# A question's samples could have come in any order, and each order is another case to fit on.
_ORDERS = 4

Graded = dict[Rollout, tuple[float, bool]]  # each answer's score, and whether it is right


@dataclass(frozen=True)
class SampleSet:
    ask: PlannedRequest
    answers: list[Generation]
    record: Record

    def orders(self, greedy_first: bool = False) -> Iterator["SampleSet"]:
        """Each has as many ballots as the set has samples: the greedy answer takes the last one's place."""
        rng, samples = random.Random(self.ask.question.seed), self.record.samples
        for _ in range(min(_ORDERS, len(samples))):
            order = rng.sample(samples, len(samples))
            if greedy_first and self.record.greedy_first:
                order = [0, *order[:-1]]
            yield SampleSet(self.ask, [self.answers[i] for i in order], self.record.in_order(order))


async def sample_sets_of(
    answers: Graded, embedder: Embedder, known: dict[tuple[Rollout, ...], list[int]]
) -> list[SampleSet]:
    """One for each question that the head never saw, at each temperature. `known` keeps their clusters."""
    samples: dict[tuple[PlannedRequest, float], list[Rollout]] = {}
    for rollout in answers:
        is_unlike_vote = rollout.ask.vote_narrowing and rollout.role == "usual" and rollout.temperature
        if rollout.ask.part != "readout" and rollout.role != "continuation" and not is_unlike_vote:
            samples.setdefault((rollout.ask, rollout.temperature), []).append(rollout)

    greedy = {ask: samples.pop((ask, 0.0)) for ask, temperature in list(samples) if temperature == 0}

    async def take(ask: PlannedRequest, temperature: float, rollouts: list[Rollout]) -> SampleSet:
        if (numbers := known.get(key := tuple(rollouts))) is None:
            numbers = known[key] = await cluster_numbers(
                ask.messages, [r.answer.reply for r in rollouts], embedder
            )
        answered = len(rollouts) - (ask in greedy)
        drawn = sum(
            request.get("n", 1)
            for request in ([ask.vote] if ask.vote and ask.vote_narrowing else ask.requests)
            if request["temperature"] == temperature
        )
        record = Record(
            dropped_per_ballot=round(max(drawn / answered - 1, 0), 3),
            temperature=temperature,
            greedy_first=ask in greedy,
            among_options=Clusters(ask.messages, embedder).among_options,
            ballots=[
                Ballot(number, round(answers[r][0], 4), r.answer.truncated)
                for number, r in zip(numbers, rollouts, strict=True)
            ],
            right=[answers[rollout][1] for rollout in rollouts],
            own=ask.is_own,
        )
        return SampleSet(ask, [rollout.answer for rollout in rollouts], record)

    return await gather_or_cancel(
        take(ask, t, greedy.get(ask, []) + rollouts)
        for (ask, t), rollouts in samples.items()
        if len(rollouts) > 1
    )
