"""Typed models of what Credence adds to OpenAI's replies. Importing them needs pydantic alone."""

from typing import Literal

from pydantic import BaseModel, Field

from credence.scoring.confidence import Checkpoint, Claim, Confidence, Reason, Segment, Signal

__all__ = [
    "Checkpoint",
    "Claim",
    "Cluster",
    "Comparison",
    "Confidence",
    "Reason",
    "Sample",
    "Segment",
    "Signal",
    "Vote",
]


class Cluster(BaseModel):
    answer: str | None
    count: int
    weight: float = Field(description="The sum of its samples' scores, which is no probability.")
    chosen: bool = Field(False, description="The reply's answer is from this cluster.")


class Sample(BaseModel):
    answer: str | None = Field(description="Whole once the vote has ended, and until then its beginning.")
    score: float | None
    calibrated: bool = False
    cluster: int | None = Field(None, description="Its place in `clusters`.")


class Vote(BaseModel):
    """The `tts` object."""

    samples_used: int
    samples_failed: int
    stop_reason: str | None
    clusters: list[Cluster]
    samples: list[Sample]


class Comparison(BaseModel):
    choice: Literal["a", "b"] | None
    probability: float | None
    calibrated: bool
    reason: Reason | None = None
    detail: str | None = None
    method: Literal["cnf", "pairwise"]
    a: Confidence
    b: Confidence
