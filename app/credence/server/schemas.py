"""What a request may hold. Fields that are not named here go to the engine unchecked."""

import asyncio
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import pydantic_core
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SkipValidation,
    ValidationError,
    field_validator,
    model_validator,
    with_config,
)
from typing_extensions import TypedDict

from credence.engines.base import Json
from credence.engines.prompts import is_prompt, prompts_in
from credence.errors import RequestError
from credence.scoring.options import ConfidenceOptions
from credence.server.misplaced import require_placed

MAX_CHOICES = 128  # as at OpenAI
MAX_SAMPLES = 64
MAX_MESSAGES = 10_000
# For a request that multiplies its work: of choices times samples times look-ahead branches, and of
# that times the token limit.
MAX_SEQUENCES = 256
MAX_TOKENS = 2**22
MAX_BIASES = 2**17  # entries of `logit_bias`, times sequences
MAX_FIELDS, MAX_NAME_CHARACTERS = 128, 128
MAX_OPTIONS_BYTES = 2**13
_PAUSE_BYTES = 2**16


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)


@with_config(extra="allow", strict=True)
class _Role(TypedDict):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]


@with_config(extra="allow", strict=True)
class Message(_Role, total=False):
    # pydantic would copy each part, and describe each bad one.
    content: SkipValidation[str | list[Json] | None]
    tool_calls: list[Any] | None


def _checked(message: Json) -> Json:
    """The message without our own fields, which clients send back and the engine must not see."""
    content = message.get("content")
    if content is None:
        if message["role"] not in ("assistant", "function"):
            raise ValueError(f"a {message['role']} message needs `content`")
    elif not (isinstance(content, str) or (isinstance(content, list) and all(map(_is_part, content)))):
        raise ValueError("`content` must be a string, or a list of objects whose `text` is a string")
    message.pop("confidence", None)
    message.pop("tts", None)
    return message


def _is_part(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text", ""), str)


def _small(options: Any) -> Any:
    if len(pydantic_core.to_json(options)) > MAX_OPTIONS_BYTES:
        raise ValueError(f"it is over {MAX_OPTIONS_BYTES // 2**10} KiB")
    return options


class StreamOptions(_Open):
    include_usage: bool | None = None
    continuous_usage_stats: bool | None = None  # vLLM's


# `fail_fast`, since an error for each bad item would take a thousand times the item's size.
_Stop = Annotated[str, Field(min_length=1, max_length=1000)]
_Messages = Annotated[
    list[Annotated[Message, AfterValidator(_checked)]],
    Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True),
]
_Biases = Annotated[dict[_Stop, Annotated[float, Field(ge=-100, le=100)]], Field(fail_fast=True)]
_Name = Annotated[str, Field(max_length=1024)]


class Body(_Open):
    """The fields that every route reads."""

    # The options of `confidence` that the route refuses, each with the reason. "false" stands for itself.
    refused_options: ClassVar[dict[str, str]] = {}

    model: _Name | None = None
    stream: bool | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    cache_salt: _Name | None = None
    priority: int | None = Field(None, description="vLLM's. Under 0 counts as 0, so that reads stay ahead.")
    response_format: Json | None = None
    tools: list[Any] | None = None
    documents: list[Any] | None = None
    reasoning_effort: str | None = None
    chat_template: str | None = None
    chat_template_kwargs: Json | None = None
    add_generation_prompt: bool | None = None
    continue_final_message: bool | None = None

    @field_validator("priority")
    @classmethod
    def _behind_reads(cls, value: int | None) -> int | None:
        return value and max(value, 0)

    @model_validator(mode="after")
    def _continues_the_last_turn(self) -> Self:
        if self.continue_final_message:
            if self.add_generation_prompt:
                raise ValueError("`continue_final_message` needs `add_generation_prompt` to be false")
            self.add_generation_prompt = False  # vLLM's default is true even here
        return self

    def _given(self, *without: str) -> Json:
        """The request's fields. Their values are shared and not copied, since they can be large."""
        return {name: value for name, value in self if name in self.model_fields_set and name not in without}

    def without(self, *names: str) -> Self:
        copy = self.model_copy()
        copy.model_fields_set.difference_update(names)
        return copy

    @property
    def samples_a_choice(self) -> int:
        return 1

    @property
    def sequences(self) -> int:
        return 1

    def require_bounded_work(self, context_length: int) -> None:
        """Raises where the request multiplies its work past a limit."""


class Generating(Body):
    """The fields of a request for text, be it a chat or a plain completion."""

    stream_options: Annotated[StreamOptions | None, BeforeValidator(_small)] = None
    n: int | None = Field(None, ge=1, le=MAX_CHOICES)
    max_tokens: int | None = Field(None, ge=1)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1)
    min_p: float | None = Field(None, ge=0, le=1)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    repetition_penalty: float | None = Field(None, ge=0.01, le=100)
    logit_bias: _Biases | None = None
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    stop: Annotated[list[_Stop], Field(max_length=64, fail_fast=True)] | None = Field(
        None, description="Or one string."
    )
    prompt_logprobs: int | None = None
    return_token_ids: bool | None = None
    vllm_xargs: Annotated[Json | None, BeforeValidator(_small)] = None
    kv_transfer_params: Annotated[Json, Field(max_length=MAX_FIELDS)] | None = None

    @field_validator("stop", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.stream_options and not self.stream:
            raise ValueError("`stream_options` needs `stream` to be true")
        if self.top_p == 0:  # OpenAI takes it for the likeliest token alone, and vLLM refuses it
            self.top_p, self.temperature = 1.0, 0.0
        return self

    @property
    def wants_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    def require_bounded_work(self, context_length: int) -> None:
        if self.sequences * len(self.logit_bias or ()) > MAX_BIASES:
            raise RequestError(
                f"The entries of `logit_bias` times the request's sequences are over {MAX_BIASES:,}.",
                param="logit_bias",
            )

    def _for_engine(self, model: str, *without: str) -> Json:
        request = self._given(*without, "stream") | {"model": model}
        if self.stream_options:
            request["stream_options"] = self.stream_options.model_dump(exclude_unset=True)
        return request


class ChatRequest(Generating):
    refused_options = {"prior": "`prior` is for supplied answers, at /v1/confidence/score"}

    messages: _Messages
    confidence: Annotated[ConfidenceOptions | None, BeforeValidator(_small)] = Field(
        ConfidenceOptions(), description="`false` turns scoring off."
    )
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool | None = None
    top_logprobs: int | None = Field(None, ge=0, le=20)
    include_reasoning: bool | None = None

    @field_validator("confidence", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return None if value is False else {} if value is True or value is None else value

    @model_validator(mode="after")
    def _takes_its_options(self) -> Self:
        given = self.confidence
        for name in filter(given.asks_for, given.model_fields_set) if given else ["false"]:
            if name in self.refused_options:
                raise ValueError(self.refused_options[name])
        return self

    @model_validator(mode="after")
    def _alternatives_have_logprobs(self) -> Self:
        if self.top_logprobs and not self.logprobs:
            raise ValueError("`top_logprobs` needs `logprobs` to be true")
        return self

    @property
    def hides_reasoning(self) -> bool:
        return self.include_reasoning is False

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
        super().require_bounded_work(context_length)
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
        ours = type(self).model_fields.keys() - ChatRequest.model_fields.keys()
        return self._for_engine(model, *ours, "confidence")


class CompletionRequest(Generating):
    prompt: SkipValidation[str | list[str] | list[int] | list[list[int]]]
    max_tokens: int | None = Field(None, ge=0)  # 0 goes with `echo`
    logprobs: int | None = Field(None, ge=0, le=20)
    echo: bool | None = None

    @model_validator(mode="after")
    def _has_prompts(self) -> Self:
        if not 0 < self.sequences <= MAX_SEQUENCES or not all(map(is_prompt, prompts_in(self.prompt))):
            raise ValueError(
                "`prompt` must be a text or token ids, or a list of those, none of them empty. "
                f"Their number times `n` may be at most {MAX_SEQUENCES}"
            )
        return self

    @property
    def sequences(self) -> int:
        return len(prompts_in(self.prompt)) * (self.n or 1)

    def for_engine(self, model: str) -> Json:
        return self._for_engine(model)


class _SamplingRequest(ChatRequest):
    refused_options = ChatRequest.refused_options | {
        "false": "this route weighs samples by their scores, so `confidence` cannot be false",
        "method": "this route is calibrated for the method `cnf` alone",
        **{
            name: f"`{name}` is for a single answer, so it belongs to the chat route"
            for name in ("fields", "escalate_below")
        },
    }

    max_samples: int = Field(8, ge=1, le=MAX_SAMPLES)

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
    refused_options = _SamplingRequest.refused_options | {
        "max_error": "`max_error` has no evidence on this route, so use `abstain_below`",
        **{
            name: f"SCA adds up whole samples, so it takes no `{name}`"
            for name in ("stop_below", "stop_thinking_above", "lookahead", "claims")
        },
    }

    max_samples: int = Field(10, ge=1, le=MAX_SAMPLES)
    tau: float = Field(0.0, ge=0, le=1, description="Clusters with less mass are left out of the sum.")
    stream: Literal[False] | None = None
    n: Literal[1] | None = None


class ScoreRequest(ChatRequest):
    refused_options = dict.fromkeys(
        {"false", *ConfidenceOptions.model_fields} - {"segments", "claims", "prior"},
        "this route generates nothing, so `confidence` takes `segments`, `claims` and `prior` alone",
    )

    stream: Literal[False] | None = None

    @model_validator(mode="after")
    def _has_a_question(self) -> Self:
        _require_question(self.messages)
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
        shared = self._given("a", "b", "method", "stream") | {"model": model}
        return [shared | {"messages": messages} for messages in (self.a, self.b)]


def _require_question(messages: list[Message]) -> bool:
    """Whether an answer follows it."""
    answered = messages[-1]["role"] == "assistant"
    if answered and (len(messages) == 1 or messages[-2]["role"] == "assistant"):
        raise ValueError("an answer to score must follow its question")
    return answered


_Body = TypeVar("_Body", bound=Body)


async def parse_request(body: bytes | bytearray, shape: type[_Body]) -> _Body:
    try:
        # This parser also refuses lone surrogates, and nesting deeper than 200.
        content = pydantic_core.from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise RequestError(f"The request body is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise RequestError("The request body must be a JSON object.")
    if len(content) > MAX_FIELDS or any(len(name) > MAX_NAME_CHARACTERS for name in content):
        raise RequestError(
            f"A request may have {MAX_FIELDS} fields, with names of up to {MAX_NAME_CHARACTERS} characters."
        )
    require_placed(content, shape.model_fields)
    if len(body) > _PAUSE_BYTES:
        await asyncio.sleep(0)
    return validated(shape, content)


def validated(shape: type[_Body], content: Json) -> _Body:
    try:
        return shape.model_validate(content)
    except ValidationError as error:
        raise RequestError.from_validation(error, "Invalid request") from None
