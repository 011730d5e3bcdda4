"""What is fitted on a signal's scores, beside its heads: segments, votes, SCA, and the evidence for them."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

from credence.adapter.readout import Calibrator, Finite, Logistic
from credence.adapter.scope import narrowing_of, temperature_of
from credence.engines.base import Json
from credence.settings import STRATEGIES, Strategy


class SegmentFit(Finite):
    calibrators: dict[Strategy, Calibrator] = Field(min_length=len(STRATEGIES))
    surprisal_threshold: float  # where the `entropy` strategy cuts
    # The weight of a segment's own score beside later ones: along the real text, and sampled branches.
    real_alpha: float = Field(ge=0, le=1)
    branch_alpha: float = Field(ge=0, le=1)


class SampleScope(Finite):
    """How much agreement says depends on how the samples were drawn."""

    max_samples: int
    min_temperature: float
    max_temperature: float
    narrowing: dict[str, float] = Field(default_factory=dict)
    other_narrowings: list[dict[str, float]] = Field([], exclude_if=operator.not_)  # each on top of that

    def covers(self, request: Json, samples: int, defaults: Json) -> bool:
        """`defaults` are the model's sampling settings, which the fit had where it named none."""
        drawn = [narrowing_of(defaults | self.narrowing | other) for other in [{}, *self.other_narrowings]]
        asked = narrowing_of(request)
        return (
            samples <= self.max_samples
            and self.min_temperature <= temperature_of(request) <= self.max_temperature
            and bool(((np.min(drawn, axis=0) <= asked) & (asked <= np.max(drawn, axis=0))).all())
        )

    def is_usual(self, request: Json, defaults: Json) -> bool:
        """Whether the request narrows its samples as the held-out votes of the fit did."""
        return narrowing_of(request) == narrowing_of(defaults | self.narrowing)


class VoteFit(Finite, validate_by_name=True, serialize_by_alias=True):
    scope: SampleScope
    right: Logistic  # that a cluster's answer is right
    # The accuracy that a few more samples are expected to add, and the least for which they are drawn.
    expected_gain: Logistic = Field(alias="hope")
    least_gain: float = Field(alias="least_hope")


class ScaFit(Finite):
    scope: SampleScope
    right: Logistic


class Ballot(NamedTuple):
    """One sample's part in a vote."""

    cluster: int  # numbered in order of first appearance
    score: float
    truncated: bool = False


class Record(Finite):
    """One question's graded samples."""

    temperature: float
    among_options: bool
    ballots: list[Ballot]
    right: list[bool]
    greedy_first: bool = False  # the first ballot is the greedy answer's, and not drawn at `temperature`
    own: bool = False  # the question is the user's, and neither public nor generated
    dropped_per_ballot: float = Field(0, ge=0, exclude_if=operator.not_)  # samples that were no answer

    @property
    def is_vote(self) -> bool:
        return len(self.ballots) > 1

    @property
    def samples(self) -> range:
        """The indices of the ballots that were drawn at `temperature`."""
        return range(self.greedy_first, len(self.ballots))

    def dropped_among(self, ballots: int) -> int:
        """How many samples without a vote come with so many ballots, if they come evenly."""
        return round(self.dropped_per_ballot * ballots)

    def in_order(self, order: Sequence[int]) -> Self:
        """As if just these had come, in this order. The greedy answer can only come first."""
        numbers: dict[int, int] = {}
        ballots = [self.ballots[index] for index in order]
        return self.model_copy(
            update={
                "ballots": [b._replace(cluster=numbers.setdefault(b.cluster, len(numbers))) for b in ballots],
                "right": [self.right[index] for index in order],
                "greedy_first": self.greedy_first and order[0] == 0,
            }
        )


def is_own_data(source: str, credit: str) -> bool:
    """Whether a source is the user's own. Public sets have a credit, and generated ones say what they are."""
    return not credit and not source.startswith("generated:")


class Evidence(Finite):
    """What an error bound is computed from. The head saw neither part, and no calibrator the second."""

    calibration: list[Record]
    held_out: list[Record]


class Calibration(BaseModel):
    """One signal's. A part is missing where the fit had too little of the data that it needs."""

    held_out: dict[str, Any] = {}  # the metrics of each head; the answer's are under "all"
    segments: SegmentFit | None = None
    votes: VoteFit | None = None
    sca: ScaFit | None = None
    evidence: Evidence = Evidence(calibration=[], held_out=[])

    def is_proven(self, head: str) -> bool:
        """Whether a head beat a constant on held-out data, by more than chance would in ranking."""
        found = self.held_out.get("all" if head == "answer" else head) or {}
        found = self.held_out.get(found["as"], {}) if "as" in found else found  # as format 3's votes have it
        return (found.get("brier_skill") or 0) > 0 and (found["auroc_interval"][0] or 0) > 0.5
