"""What a request may hold. Fields that are not named here go to the engine unchecked."""

from typing import Annotated, Any, Literal, Self, TypeVar

import pydantic_core
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from credence.engines.base import Json
from credence.errors import RequestError
from credence.scoring.options import ConfidenceOptions

MAX_CHOICES = 128  # as at OpenAI
MAX_SAMPLES = 64
MAX_MESSAGES = 10_000
# For a request that multiplies its work: of choices times samples times look-ahead branches, and of
# that times the token limit.
MAX_SEQUENCES = 256
MAX_TOKENS = 2**22


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)


class Message(_Open):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Json] | None = None

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if self.content is None and self.role not in ("assistant", "function"):
            raise ValueError(f"a {self.role} message needs `content`")
        return self


class StreamOptions(_Open):
    include_usage: bool | None = None


_Stop = Annotated[str, Field(min_length=1, max_length=1000)]


_Messages = Annotated[list[Message], Field(min_length=1, max_length=MAX_MESSAGES)]
_OUR_FIELDS_IN_MESSAGES = {"__all__": {"confidence", "tts"}}


class Body(_Open):
    """What every route's request says about its size."""

    model: str | None = None
    stream: bool | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    cache_salt: str | None = None

    @property
    def samples_a_choice(self) -> int:
        return 1

    @property
    def sequences(self) -> int:
        return 1

    def require_bounded_work(self, context_length: int) -> None:
        """Raises where the request multiplies its work past a limit."""


class ChatRequest(Body):
    messages: _Messages
    confidence: ConfidenceOptions | None = Field(
        ConfidenceOptions(), description="`false` turns scoring off."
    )
    stream_options: StreamOptions | None = None
    n: int | None = Field(None, ge=1, le=MAX_CHOICES)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = Field(None, ge=-1)
    min_p: float | None = Field(None, ge=0, le=1)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    repetition_penalty: float | None = Field(None, ge=0.01, le=100)
    logit_bias: dict[str, Annotated[float, Field(ge=-100, le=100)]] | None = None
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    stop: Annotated[list[_Stop], Field(max_length=64)] | None = Field(None, description="Or one string.")
    logprobs: bool | None = None
    top_logprobs: int | None = Field(None, ge=0, le=20)

    @field_validator("confidence", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return None if value is False else {} if value is True or value is None else value

    @field_validator("stop", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.top_logprobs and not self.logprobs:
            raise ValueError("`top_logprobs` needs `logprobs` to be true")
        if self.stream_options and not self.stream:
            raise ValueError("`stream_options` needs `stream` to be true")
        return self

    @property
    def hides_reasoning(self) -> bool:
        return (self.model_extra or {}).get("include_reasoning") is False

    @property
    def wants_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    @property
    def sequences(self) -> int:
        lookahead = self.confidence.lookahead if self.confidence else None
        return (self.n or 1) * self.samples_a_choice * (1 + (lookahead.branches if lookahead else 0))

    def require_bounded_work(self, context_length: int) -> None:
        sequences = self.sequences
        if sequences > MAX_SEQUENCES:
            raise RequestError(
                f"`n` times `max_samples` times one more than the branches of `lookahead` is {sequences}, "
                f"and the limit is {MAX_SEQUENCES}."
            )
        if (
            sequences > (self.n or 1)
            and sequences * (self.max_completion_tokens or self.max_tokens or context_length) > MAX_TOKENS
        ):
            raise RequestError(
                f"{sequences} sequences could take more than the limit of {MAX_TOKENS:,} tokens. "
                f"Set `max_tokens` to {MAX_TOKENS // sequences:,} or less.",
                param="max_tokens",
            )

    def for_engine(self, model: str) -> Json:
        """Clients send our fields back inside earlier messages, and the engine must not see them."""
        ours: Any = dict.fromkeys(type(self).model_fields.keys() - ChatRequest.model_fields.keys(), True)
        ours |= {"confidence": True, "stream": True, "messages": _OUR_FIELDS_IN_MESSAGES}
        return self.model_dump(exclude_unset=True, exclude=ours) | {"model": model}


class _SamplingRequest(ChatRequest):
    max_samples: int = Field(8, ge=1, le=MAX_SAMPLES)

    @model_validator(mode="after")
    def _is_scored(self) -> Self:
        if self.confidence is None:
            raise ValueError("this route weighs samples by their scores, so `confidence` cannot be false")
        if self.confidence.method != "cnf":
            raise ValueError("this route is calibrated for the method `cnf` alone")
        if self.confidence.fields:
            raise ValueError("`fields` scores one answer, so it belongs to the chat route")
        if misplaced := {"threshold", "tau", "wave_size"} & (self.model_extra or {}).keys():
            raise ValueError(f"`{misplaced.pop()}` belongs to another route")
        return self

    @property
    def samples_a_choice(self) -> int:
        return self.max_samples

    @property
    def sample_options(self) -> ConfidenceOptions:
        """Most samples are thrown away, so their segments are read only on request."""
        options = self.confidence or ConfidenceOptions()
        wanted = "segments" in options.model_fields_set or options.stop_below or options.lookahead
        return options if wanted else options.model_copy(update={"segments": "none"})


class VoteRequest(_SamplingRequest):
    wave_size: int | None = Field(None, ge=1, le=MAX_SAMPLES, description="Samples in flight at once.")


class EarlyStopRequest(VoteRequest):
    threshold: float | None = Field(None, ge=0, le=1, description="Stop at the first score above this.")


class ScaRequest(_SamplingRequest):
    max_samples: int = Field(10, ge=1, le=MAX_SAMPLES)
    tau: float = Field(0.0, ge=0, le=1, description="Clusters with less mass are left out of the sum.")
    stream: Literal[False] | None = None
    n: Literal[1] | None = None

    @model_validator(mode="after")
    def _samples_are_whole(self) -> Self:
        if self.confidence and (self.confidence.stop_below or self.confidence.lookahead):
            raise ValueError("SCA adds up whole samples, so it takes no `stop_below` or `lookahead`")
        return self


class ScoreRequest(ChatRequest):
    stream: Literal[False] | None = None

    @model_validator(mode="after")
    def _generates_nothing(self) -> Self:
        _require_question(self.messages)
        given = self.confidence.model_dump(exclude_defaults=True) if self.confidence else None
        if given is None or given.keys() - {"segments"}:
            raise ValueError("this route generates nothing, so `confidence` takes `segments` alone")
        return self


class CompareRequest(Body):
    a: _Messages
    b: _Messages
    method: Literal["cnf", "pairwise"] = "cnf"
    stream: Literal[False] | None = None

    @model_validator(mode="after")
    def _are_of_one_kind(self) -> Self:
        answered = {_require_question(messages) for messages in (self.a, self.b)}
        if len(answered) > 1:
            raise ValueError("`a` and `b` must both end with a question, or both with an answer")
        if self.method == "pairwise" and True in answered:
            raise ValueError("`pairwise` compares questions, and not answers")
        return self

    def for_engine(self, model: str) -> list[Json]:
        """A request for each side."""
        ours: Any = {"method": True, "stream": True} | dict.fromkeys("ab", _OUR_FIELDS_IN_MESSAGES)
        shared = self.model_dump(exclude_unset=True, exclude=ours) | {"model": model}
        return [shared | {"messages": messages} for messages in (shared.pop("a"), shared.pop("b"))]


def _require_question(messages: list[Message]) -> bool:
    """Whether an answer follows it."""
    answered = messages[-1].role == "assistant"
    if answered and (len(messages) == 1 or messages[-2].role == "assistant"):
        raise ValueError("an answer to score must follow its question")
    return answered


_Body = TypeVar("_Body", bound=Body)


def parse_request(body: bytes, shape: type[_Body]) -> _Body:
    try:
        # This parser also refuses lone surrogates, and nesting deeper than 200.
        content = pydantic_core.from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise RequestError(f"The request body is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise RequestError("The request body must be a JSON object.")
    try:
        return shape.model_validate(content)
    except ValidationError as error:
        raise RequestError.from_validation(error, "Invalid request") from None
