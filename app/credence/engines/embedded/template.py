"""A model's chat template, which is never left to drop a part of a request unnoticed."""

from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from credence.engines.base import Json
from credence.engines.embedded.call_parser import OPENING, written_call
from credence.engines.embedded.tools import Function
from credence.errors import RequestError

_QUESTION: Json = {"role": "user", "content": "Hello"}
_FUNCTION = Function(name="probe_function", description="", parameters={"type": "object", "properties": {}})
_CALL_ID = "probe0001"  # Mistral's template wants nine characters
_CALL = {"name": _FUNCTION.name, "arguments": {"probe_argument": 1}}
_EXCHANGE: list[Json] = [
    _QUESTION,
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": _CALL_ID, "type": "function", "function": _CALL}],
    },
    {"role": "tool", "tool_call_id": _CALL_ID, "content": "probe_result"},
]


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def render(self, messages: list[Json], arguments: Json) -> str:
        if any(message["role"] == "tool" or "tool_calls" in message for message in messages):
            messages = self._with_calls(messages)
        prompt = self._apply(messages, arguments)
        # Asked of each request, since SmolLM3 drops its tools under some system prompts.
        for name in ("tools", "documents"):
            if arguments.get(name) and prompt == self._apply(messages, arguments | {name: None}):
                raise _unfit(f"ignores `{name}`", name)
        return prompt

    def require_known_calls(self) -> None:
        if not self._asks_for_hermes_calls:
            raise _unfit(
                f"does not ask for JSON in {OPENING} tags, the calls that the embedded engine reads",
                "tools",
            )

    def _with_calls(self, messages: list[Json]) -> list[Json]:
        if "probe_result" in self._exchange:
            if "probe_argument" in self._exchange:
                return messages
            if self._asks_for_hermes_calls:  # SmolLM3's template looks for earlier calls in the content
                return list(map(_calls_as_content, messages))
        raise _unfit("ignores tool calls or their results", "messages")

    @cached_property
    def _exchange(self) -> str:
        return self._probe(_EXCHANGE)

    @cached_property
    def _asks_for_hermes_calls(self) -> bool:
        prompt = self._probe([_QUESTION])
        return OPENING in prompt and '"arguments"' in prompt

    def _probe(self, messages: list[Json]) -> str:
        try:
            return self._apply(messages, {"tools": [_FUNCTION.for_template()]})
        except RequestError:
            return ""

    def _apply(self, messages: list[Json], arguments: Json) -> str:
        try:
            return str(self._tokenizer.apply_chat_template(messages, tokenize=False, **arguments))
        except (TemplateError, TypeError, ValueError, RecursionError) as error:
            raise RequestError(f"The chat template refused the messages: {error}", param="messages") from None


def _calls_as_content(message: Json) -> Json:
    calls = [written_call(**call["function"]) for call in message.get("tool_calls", ())]
    return message | {"content": "\n".join(filter(None, [message["content"], *calls]))}


def _unfit(fault: str, param: str) -> RequestError:
    return RequestError(
        f"This model's chat template {fault}. Leave that out, or serve a model such as "
        "ibm-granite/granite-4.0-350m.",
        param=param,
        code="unsupported_parameter",
    )
