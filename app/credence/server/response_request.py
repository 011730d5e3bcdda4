"""A request to OpenAI's Responses API, and the chat that it stands for."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field, SkipValidation

from credence.engines.base import Json
from credence.errors import RequestError
from credence.scoring.options import ConfidenceOptions
from credence.server.schemas import Body, ChatRequest, validated

_STATEFUL = ("previous_response_id", "conversation", "prompt", "background", "context_management")
_SEND_IT_WHOLE = (
    "Credence stores no conversations. Set `store` to false, and send every turn whole in `input`."
)
# Fields of a chat request whose place another field takes here.
_CHAT_ONLY = {
    "messages": "input",
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "response_format": "text.format",
    "n": "several requests",
}
_WITHOUT_EFFECT = ("store", "stream_options", "max_tool_calls", "prompt_cache_options", "truncation")
_TRANSLATED = (
    "input instructions tools tool_choice text reasoning include top_logprobs max_output_tokens".split()
)


class ResponseRequest(Body):
    """Fields that are not named here mean what they do in a chat request."""

    refused_options = ChatRequest.refused_options

    input: SkipValidation[str | list[Json]]
    instructions: str | None = None
    confidence: SkipValidation[ConfidenceOptions | bool | None] = None
    max_output_tokens: int | None = Field(None, ge=1)
    tool_choice: str | Json | None = None
    text: Json | None = None
    reasoning: Json | None = None
    include: Annotated[list[str], Field(fail_fast=True)] | None = None
    top_logprobs: int | None = Field(None, ge=0, le=20)
    truncation: Literal["disabled"] | None = None

    @cached_property
    def chat(self) -> ChatRequest:
        given = {name: value for name, value in self._given().items() if value is not None}
        for name in filter(given.get, _STATEFUL):
            raise RequestError(
                f"`{name}` cannot be used. {_SEND_IT_WHOLE}", param=name, code="unsupported_parameter"
            )
        for name in _CHAT_ONLY.keys() & given.keys():
            raise RequestError(f"`{name}` belongs to a chat request. Use {_CHAT_ONLY[name]}.", param=name)
        opening = [{"role": "system", "content": self.instructions}] if self.instructions else []
        translated = {
            "messages": opening + _messages(self.input),
            "max_tokens": self.max_output_tokens,
            "tools": [_as_function(tool, "tools") for tool in self.tools or ()],
            "response_format": _response_format((self.text or {}).get("format")),
            "reasoning_effort": (self.reasoning or {}).get("effort"),
            "logprobs": "message.output_text.logprobs" in (self.include or ()) or bool(self.top_logprobs),
            "top_logprobs": self.top_logprobs,
            "stream_options": self.stream and {"include_usage": True},
        }
        if choice := self.tools and self.tool_choice:
            translated["tool_choice"] = (
                choice if isinstance(choice, str) else _as_function(choice, "tool_choice")
            )
        own = {*_STATEFUL, *_WITHOUT_EFFECT, *_TRANSLATED}
        shared = {name: value for name, value in given.items() if name not in own}
        return validated(ChatRequest, shared | {name: value for name, value in translated.items() if value})

    @property
    def sequences(self) -> int:
        return self.chat.sequences

    def require_bounded_work(self, context_length: int) -> None:
        self.chat.require_bounded_work(context_length)


def _messages(given: Any) -> list[Json]:
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if not isinstance(given, list) or not given:
        raise RequestError("`input` must be a text, or a list of items.", param="input")
    messages: list[Json] = []
    for number, item in enumerate(given):
        place = f"input.{number}"
        match item:
            case {"type": "function_call", "call_id": str(call), "name": str(name), "arguments": str(text)}:
                # A chat holds a turn's text and all its calls in one message.
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                function = {"name": name, "arguments": text}
                messages[-1].setdefault("tool_calls", []).append(
                    {"id": call, "type": "function", "function": function}
                )
            case {"type": "function_call_output", "call_id": str(call), "output": output}:
                messages.append({"role": "tool", "tool_call_id": call, "content": _content(output, place)})
            case {"type": "reasoning"}:
                pass  # chat templates drop the thoughts of earlier turns
            case {"role": "user" | "assistant" | "system" | "developer" as role, "content": content}:
                messages.append({"role": role, "content": _content(content, place)})
            case {"type": "item_reference"}:
                raise RequestError(f"`{place}` refers to a stored item. {_SEND_IT_WHOLE}", param=place)
            case _:
                raise RequestError(
                    f"`{place}` must be a whole message, function_call or function_call_output.", param=place
                )
    return messages


def _content(given: Any, place: str) -> str | list[Json]:
    if isinstance(given, str):
        return given
    parts: list[Json] = []
    for part in given if isinstance(given, list) else [None]:
        match part:
            case {"type": "input_text" | "output_text", "text": str(text)} | {"refusal": str(text)}:
                parts.append({"type": "text", "text": text})
            case {"type": "input_image", "image_url": str(url)}:
                parts.append({"type": "image_url", "image_url": {"url": url}})
            case _:
                raise RequestError(f"`{place}` may hold text, and images by their URL.", param=place)
    return parts


def _as_function(given: Any, param: str) -> Json:
    """A chat nests what a response has at the top."""
    match given:
        case {"type": "function", "name": str()}:
            known = ("name", "description", "parameters", "strict")
            return {"type": "function", "function": {k: given[k] for k in known if given.get(k) is not None}}
    raise RequestError(
        f'`{param}` takes functions alone, as {{"type": "function", "name": ...}}. No tool is built in.',
        param=param,
    )


def _response_format(given: Any) -> Json | None:
    match given:
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "json_object"}
        case {"type": "json_schema", "schema": dict()}:
            fields = {name: value for name, value in given.items() if name != "type"}
            return {"type": "json_schema", "json_schema": fields}
    raise RequestError(
        "`text.format` must be of the type text or json_object, or json_schema with a `schema`.",
        param="text.format",
    )
