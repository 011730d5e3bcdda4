"""The `confidence` object of a choice."""

from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, Field

Reason = Literal[
    "no_adapter", "no_labels", "no_answer", "out_of_scope", "unproven", "truncated", "read_failed"
]
Signal = Literal["tap", "read", "logprob"]


class Doubt(NamedTuple):
    """Why a score is not calibrated."""

    reason: Reason
    detail: str  # one sentence on the cause and the remedy


class Segment(BaseModel):
    index: int
    start: int = Field(description="In Unicode code points of the content.")
    end: int
    score: float | None = Field(description="The probability of a right answer, given the text up to `end`.")
    calibrated: bool
    revised_score: float | None = Field(None, description="With hindsight. Only in the final object.")


class Claim(BaseModel):
    start: int = Field(description="In Unicode code points of the content.")
    end: int
    score: float | None = Field(description="The probability that the sentence holds no false claim.")
    calibrated: bool


class Checkpoint(BaseModel):
    end: int = Field(description="In Unicode code points of the reasoning.")
    score: float | None = Field(description="The probability of a right answer, if the thoughts ended here.")
    calibrated: bool


Part = Segment | Claim | Checkpoint  # a score that a stream gives on the way


class Confidence(BaseModel):
    score: float | None = Field(description="The probability that the answer is right.")
    calibrated: bool = Field(description="Whether held-out evidence backs the score.")
    reason: Reason | None = Field(description="Why it is not calibrated.")
    detail: str | None = Field(None, description="With a reason, its cause and the remedy.")
    method: Literal["cnf", "stated", "logprob", "sca"]
    signal: Signal = Field("read", description="What the score was computed from.")
    basis: Literal["answer", "claims"] = Field(
        "answer",
        description="What right means: that the answer is the right one, or that no sentence is wrong.",
    )
    prior: float | None = Field(
        None,
        description="Of a supplied answer: the assumed share of right answers, or sentences, of its writer.",
        exclude_if=lambda prior: prior is None,
    )
    adapter: str | None
    abstained: bool = Field(False, description="The answer was withheld.")
    stopped: bool = Field(False, description="Generation was ended by `stop_below`.")
    stopped_thinking: bool = Field(False, description="The thoughts were ended by `stop_thinking_above`.")
    escalated: bool = Field(False, description="The larger model answered, under `escalate_below`.")
    segments: list[Segment] = []
    thoughts: list[Checkpoint] = Field(
        [], description="Where the model thought.", exclude_if=lambda some: not some
    )
    fields: dict[str, float | None] | None = Field(
        None, description="By JSON Pointer, where asked for.", exclude_if=lambda fields: fields is None
    )
    claims: list[Claim] | None = Field(
        None, description="One a sentence, where asked for.", exclude_if=lambda claims: claims is None
    )

    @property
    def doubt(self) -> Doubt | None:
        return Doubt(self.reason, self.detail or "") if self.reason else None

    def with_score(self, score: float | None, doubt: Doubt | None) -> Self:
        reason, detail = doubt or (None, None)
        return self.model_copy(
            update={"score": score, "calibrated": not doubt, "reason": reason, "detail": detail}
        )
