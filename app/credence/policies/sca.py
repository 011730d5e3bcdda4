"""Semantic confidence aggregation (Wang et al., arXiv:2602.07842), for questions with many right answers.

Agreement between samples falls when many answers are right. The probability that the model gives to all
the answers that it draws does not.
"""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from credence.adapter.scope import temperature_of
from credence.answers.embedder import Embedder
from credence.policies.choices import Job
from credence.policies.draws import Drawer
from credence.scoring import doubts
from credence.scoring.confidence import Confidence
from credence.scoring.generation import Generation

_LEAST_MASS = 1e-30


@dataclass(frozen=True)
class Spread:
    """How the samples of one question lie. Each array has an entry for each sample."""

    clusters: np.ndarray
    scores: np.ndarray
    logprobs: np.ndarray  # of the whole sequence, with its end-of-turn token
    lengths: np.ndarray
    is_new: np.ndarray  # no earlier sample has the same tokens
    temperature: float

    @classmethod
    def of(
        cls, answers: list[Generation], clusters: list[int], scores: list[float], temperature: float
    ) -> Self:
        sequences = [answer.token_ids for answer in answers]
        return cls(
            np.array(clusters),
            np.array(scores),
            np.array([sum(answer.logprobs) + answer.end_logprob for answer in answers]),
            np.array([len(sequence) for sequence in sequences]),
            np.array([sequences.index(sequence) == index for index, sequence in enumerate(sequences)]),
            temperature,
        )

    def masses(self) -> np.ndarray:
        """Of each cluster. A repeated sequence counts once, so that their sum is a probability."""
        return np.bincount(self.clusters, weights=np.exp(self.logprobs) * self.is_new)

    def total_mass(self, tau: float = 0.0) -> float:
        masses = self.masses()
        return float(masses[masses >= tau].sum())

    def likeliest(self, cluster: int | None = None) -> int:
        """The index of a cluster's most probable sample. By default, of the cluster with the most mass."""
        members = np.flatnonzero(self.clusters == (self.masses().argmax() if cluster is None else cluster))
        return int(members[self.logprobs[members].argmax()])

    def evidence(self, tau: float = 0.0) -> np.ndarray:
        """Adapters hold a weight for each, in this order. Masses depend on how samples are drawn."""
        likeliest = self.likeliest()
        # The masses of long answers are too small for their logarithm to count in full.
        masses = -np.log1p(-np.log(np.clip([self.total_mass(tau), self.masses().max()], _LEAST_MASS, 1)))
        drawn = np.log(len(self.scores))
        scores = np.array([self.scores[likeliest], self.scores.mean()])
        agreement = [
            np.log(np.mean(self.clusters == self.clusters[likeliest])),
            self.baselines()["semantic_entropy"],
        ]
        return np.array(
            [
                *masses,
                drawn,
                self.temperature,
                np.log(self.lengths.mean()),
                *np.log(scores / (1 - scores)),
                *agreement,
            ]
        )

    def baselines(self) -> dict[str, float]:
        """Semantic entropy is in its discrete form (Farquhar et al., 2024), in nats: lower is surer."""
        shares = np.bincount(self.clusters) / len(self.clusters)
        return {
            "consistency": float(shares.max()),
            "semantic_entropy": float(shares @ np.log(1 / shares)),
            "perplexity": float(np.exp(-self.logprobs.sum() / (self.lengths + 1).sum())),
        }


@dataclass(frozen=True)
class Aggregate:
    confidence: Confidence  # that the first cluster's answer is one of the right ones
    mass: float | None = None
    clusters: Sequence[tuple[str, int, float]] = ()  # the answer, count and mass of each
    baselines: dict[str, float] = field(default_factory=dict)


async def aggregate(job: Job, embedder: Embedder, max_samples: int, tau: float) -> Aggregate:
    drawer = Drawer(job, embedder)
    async with aclosing(drawer.draws(range(max_samples), max_samples)) as drawn:
        draws = [draw async for draw in drawn]
    usable = [
        (sample, sample.generation, draw.cluster, sample.confidence.score)
        for draw in draws
        if (sample := draw.sample).generation
        and draw.cluster is not None
        and sample.confidence.score is not None
    ]
    if not usable:
        return Aggregate(draws[0].sample.confidence)
    samples, answers, clusters, scores = map(list, zip(*usable, strict=True))
    spread = Spread.of(answers, clusters, scores, temperature_of(job.request))
    scorer, calibration = job.scorer, job.scorer.calibration()
    if (fit := calibration.sca) is None:
        doubt = doubts.headless("sca") if scorer.adapter else doubts.NO_ADAPTER
        confidence = scorer.confidence(min(spread.total_mass(tau), 1.0), doubt)
    else:
        covered = tau == 0 and fit.scope.covers(job.request, len(samples), scorer.sampling_defaults)
        confidence = scorer.confidence(
            round(float(fit.right(spread.evidence(tau))), 4),
            scorer.doubt_of("sca", samples[spread.likeliest()].confidence, calibration)
            or (None if covered else doubts.SAMPLED_OTHERWISE),
        )
    masses, counts = spread.masses(), np.bincount(clusters)
    heaviest = (-masses).argsort(kind="stable").tolist()
    return Aggregate(
        confidence.model_copy(update={"method": "sca"}),
        spread.total_mass(tau),
        [(samples[spread.likeliest(c)].text, int(counts[c]), float(masses[c])) for c in heaviest],
        spread.baselines(),
    )
