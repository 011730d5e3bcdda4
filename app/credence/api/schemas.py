"""What a chat request may hold. Fields that are not named here go to the engine unchecked."""

from typing import Annotated, Any, Literal, Self

import pydantic_core
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from credence.engines.base import Json
from credence.errors import RequestError

MAX_CHOICES = 128  # as at OpenAI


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


class ConfidenceOptions(BaseModel):
    """Unknown fields are refused: ignoring a threshold would let through what it was meant to hold."""

    model_config = ConfigDict(extra="forbid")

    method: Literal["cnf"] = "cnf"
    segments: Literal["none"] = "none"


_Stop = Annotated[str, Field(min_length=1, max_length=1000)]


class ChatRequest(_Open):
    model: str | None = None
    messages: list[Message] = Field(min_length=1)
    confidence: ConfidenceOptions | None = Field(
        ConfidenceOptions(), description="`false` turns scoring off."
    )
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: int | None = Field(None, ge=1, le=MAX_CHOICES)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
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
    cache_salt: str | None = None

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

    def for_engine(self, model: str) -> Json:
        """Clients send our `confidence` back inside earlier messages, and the engine must not see it."""
        ours: Any = {"confidence": True, "messages": {"__all__": {"confidence"}}}
        return self.model_dump(exclude_unset=True, exclude=ours) | {"model": model}


def parse_chat_request(body: bytes) -> ChatRequest:
    try:
        # This parser also refuses lone surrogates, and nesting deeper than 200.
        content = pydantic_core.from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise RequestError(f"The request body is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise RequestError("The request body must be a JSON object.")
    try:
        return ChatRequest.model_validate(content)
    except ValidationError as error:
        raise RequestError.from_validation(error, "Invalid request") from None
