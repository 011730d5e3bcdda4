"""The part of a chat request that the embedded engine can honour."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, SkipValidation, ValidationError

from credence.engines.base import Json
from credence.engines.embedded.tools import functions_of
from credence.errors import RequestError

MAX_DOCUMENTS = 1024  # templates join them in quadratic time

# Fields that change nothing in an answer.
_IGNORED = frozenset(
    {"stream", "user", "metadata", "service_tier", "safety_identifier"}
    | {"prompt_cache_key", "prompt_cache_retention", "store", "priority", "include_reasoning"}
)
# Fields that some clients always send, with the values that ask for nothing.
_NEUTRAL: dict[str, list[Any]] = {"modalities": [["text"]]}


class PromptOptions(BaseModel):
    """The fields that the chat template takes."""

    chat_template_kwargs: SkipValidation[Json] = {}
    add_generation_prompt: bool | None = None
    continue_final_message: bool = False
    reasoning_effort: Literal["none"] | None = None
    tools: SkipValidation[list[Any]] = []
    documents: SkipValidation[list[Any]] = []

    @property
    def template_arguments(self) -> Json:
        supplied = {
            "tools": [f.for_template() for f in functions_of(self.tools)],
            "documents": self._documents(),
        }
        supplied = {name: value for name, value in supplied.items() if value}
        if reserved := {"chat_template", "tokenize", *supplied} & self.chat_template_kwargs.keys():
            raise RequestError(f"`{reserved.pop()}` cannot be set.", param="chat_template_kwargs")
        goes_on, opens = self.continue_final_message, self.add_generation_prompt
        own = supplied | {
            "continue_final_message": goes_on,
            "add_generation_prompt": not goes_on if opens is None else opens,
        }
        return own | ({"enable_thinking": False} if self.reasoning_effort else {}) | self.chat_template_kwargs

    def _documents(self) -> list[Json]:
        given = self.documents
        if (
            not isinstance(given, list)
            or len(given) > MAX_DOCUMENTS
            or not all(isinstance(d, dict) for d in given)
        ):
            raise RequestError(
                f"`documents` must be a list of at most {MAX_DOCUMENTS} objects, such as "
                '{"title": ..., "text": ...}.',
                param="documents",
            )
        return given


class Options(PromptOptions):
    """Ranges, and the types of large fields, are checked at the API's edge, for both engines."""

    model: str
    messages: SkipValidation[list[Json]]
    n: int = 1
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    logit_bias: Annotated[dict[int, float], Field(fail_fast=True)] = {}
    seed: int | None = None
    stop: str | list[str] = []
    logprobs: bool = False
    top_logprobs: int = 0
    stream_options: Json = {}
    return_token_ids: bool = False
    cache_salt: str | None = None
    response_format: SkipValidation[Json] = {"type": "text"}
    tool_choice: SkipValidation[str | Json] = "auto"
    parallel_tool_calls: bool = True

    @property
    def stops(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop


_Options = TypeVar("_Options", bound=PromptOptions)


def parse_options(request: Json, defaults: Json) -> Options:
    given = {name: value for name, value in request.items() if value is not None}
    for name, value in given.items():
        if name not in Options.model_fields.keys() | _IGNORED and value not in _NEUTRAL.get(name, []):
            raise unsupported(f"`{name}`", name)
    return _validated(Options, defaults | given)


def parse_prompt_options(request: Json) -> PromptOptions:
    return _validated(PromptOptions, {name: value for name, value in request.items() if value is not None})


def _validated(shape: type[_Options], fields: Json) -> _Options:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        raise RequestError.from_validation(error) from None


def unsupported(what: str, param: str) -> RequestError:
    return RequestError(
        f"The embedded engine does not support {what}. Leave that out, or serve the model with vLLM.",
        param=param,
        code="unsupported_parameter",
    )
