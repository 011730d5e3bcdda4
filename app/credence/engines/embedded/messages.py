"""OpenAI's messages as a chat template takes them, converted as vLLM converts them."""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from credence.engines.base import Json
from credence.engines.embedded.options import unsupported
from credence.errors import RequestError
from credence.memo import once_a_request

MAX_EARLIER_CALLS = 4096


@once_a_request
def template_messages(messages: list[Json]) -> list[Json]:
    if sum(len(message.get("tool_calls") or ()) for message in messages) > MAX_EARLIER_CALLS:
        raise RequestError(f"The messages hold over {MAX_EARLIER_CALLS} tool calls.", param="messages")
    return [_message(message, f"messages.{index}") for index, message in enumerate(messages)]


def _message(message: Json, param: str) -> Json:
    role, content = message["role"], message.get("content") or ""
    if role == "function" or message.get("function_call"):
        raise unsupported("the deprecated function messages", param)
    if not isinstance(content, str):
        for part in content:
            if part.get("type") != "text" or not isinstance(part.get("text"), str):
                raise unsupported("content parts other than text", f"{param}.content")
        content = "\n".join(part["text"] for part in content)
    plain = {"role": "system" if role == "developer" else role, "content": content}
    if role == "tool":
        plain |= {key: message[key] for key in ("tool_call_id", "name") if isinstance(message.get(key), str)}
    if calls := message.get("tool_calls"):
        if role != "assistant":
            raise RequestError("Only an assistant message can have `tool_calls`.", param=param)
        plain["tool_calls"] = [_call(call, f"{param}.tool_calls.{at}") for at, call in enumerate(calls)]
    return plain


def _call(call: Any, param: str) -> Json:
    match call:
        case {"function": {"name": str(name)} as function} if call.get("type", "function") == "function":
            parsed = {"name": name, "arguments": _arguments(function.get("arguments"))}
            return {"id": call.get("id", ""), "type": "function", "function": parsed}
    raise RequestError("A tool call must be of type function, and have a `function.name`.", param=param)


def _arguments(given: Any) -> Json:
    """Empty where they are no JSON object: refusing them would fail every later turn of the conversation."""
    if isinstance(given, str):
        with suppress(ValueError):
            given = from_json(given)
    return given if isinstance(given, dict) else {}
