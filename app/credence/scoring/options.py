"""What a request can ask of scoring."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from credence.settings import Strategy, Uncalibrated


class _Closed(BaseModel):
    """Unknown fields are refused: ignoring a threshold would let through what it was meant to hold."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Lookahead(_Closed):
    width: int = Field(4, ge=1, le=4, description="Branches sampled from each position.")
    depth: int = Field(1, ge=1, le=2, description="Segments that they look ahead.")

    @property
    def branches(self) -> int:
        return sum(self.width**level for level in range(1, self.depth + 1))


class ConfidenceOptions(_Closed):
    method: Literal["cnf", "stated"] = "cnf"
    fields: bool = Field(False, description="Score each leaf of a JSON answer, or of tool calls' arguments.")
    claims: bool = Field(False, description="Score each sentence that claims something.")
    prior: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="For a supplied answer: the share of its writer's answers, or sentences, that are right.",
    )
    segments: Strategy | Literal["none"] = "paragraph"
    lookahead: Lookahead | None = None
    stop_below: float | None = Field(None, ge=0, le=1, description="End the answer at a segment under this.")
    stop_thinking_above: float | None = Field(
        None,
        ge=0,
        le=1,
        description="End the thoughts, and answer, once a right answer is likelier than this.",
    )
    abstain_below: float | None = Field(None, ge=0, le=1, description="Withhold an answer under this.")
    max_error: float | None = Field(
        None, gt=0, lt=1, description="Withhold answers so that at most this share of the rest is wrong."
    )
    escalate_below: float | None = Field(
        None, ge=0, le=1, description="Replace an answer under this by the larger model's."
    )
    uncalibrated: Uncalibrated = Field(
        "withhold", description="What a threshold does with an answer whose score is not calibrated."
    )

    def asks_for(self, name: str) -> bool:
        """Whether an option would change anything. A threshold to stay above does nothing at 0."""
        value = getattr(self, name)
        return value != ConfidenceOptions.model_fields[name].default and (value != 0 or "above" in name)

    @model_validator(mode="after")
    def _segments_are_there_to_act_on(self) -> Self:
        if self.segments == "none" and (self.lookahead or self.stop_below):
            raise ValueError('`lookahead` and `stop_below` act on segments, so `segments` cannot be "none"')
        return self
