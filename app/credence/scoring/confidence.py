"""The `confidence` object of a choice."""

from typing import Literal

from pydantic import BaseModel, Field

Reason = Literal["no_adapter", "no_labels", "out_of_scope", "truncated", "read_failed"]


class Segment(BaseModel):
    index: int
    start: int = Field(description="In Unicode code points of the content.")
    end: int
    score: float | None = Field(description="The probability of a right answer, given the text up to `end`.")
    calibrated: bool
    revised_score: float | None = Field(None, description="With hindsight. Only in the final object.")


class Confidence(BaseModel):
    score: float | None = Field(description="The probability that the answer is right.")
    calibrated: bool = Field(description="Whether held-out evidence backs the score.")
    reason: Reason | None = Field(description="Why it is not calibrated.")
    method: Literal["cnf", "stated", "logprob", "sca"]
    adapter: str | None
    abstained: bool = Field(False, description="The answer was withheld.")
    stopped: bool = Field(False, description="Generation was ended by `stop_below`.")
    segments: list[Segment] = []
    fields: dict[str, float | None] | None = Field(
        None, description="By JSON Pointer, where asked for.", exclude_if=lambda fields: fields is None
    )
