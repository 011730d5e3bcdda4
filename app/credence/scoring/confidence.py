"""The `confidence` object of a choice."""

from typing import Literal

from pydantic import BaseModel, Field

Reason = Literal["no_adapter", "out_of_scope", "truncated", "read_failed"]


class Confidence(BaseModel):
    score: float | None = Field(description="The probability that the answer is right.")
    calibrated: bool = Field(description="Whether held-out evidence backs the score.")
    reason: Reason | None = Field(description="Why it is not calibrated.")
    method: Literal["cnf", "logprob"]
    adapter: str | None
    abstained: bool = False
    stopped: bool = False
    segments: list[dict[str, float]] = []
