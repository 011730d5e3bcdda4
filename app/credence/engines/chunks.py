"""Between a finished choice and the chunks of a stream."""

from typing import Any

from credence.engines.base import Json

HEAD_FIELDS = ("id", "created", "model")
_NEVER_SPLIT = ("role", "id", "type", "index")


def joined(parts: list[Json]) -> Json:
    """One choice's chunks as a finished choice."""
    choice: Json = _merged([{"logprobs": None, "finish_reason": None} | part for part in parts])
    message = choice.pop("delta")
    if calls := message.get("tool_calls"):
        indices = dict.fromkeys(call["index"] for call in calls)
        message["tool_calls"] = [_merged([call for call in calls if call["index"] == i]) for i in indices]
        for call in message["tool_calls"]:
            del call["index"]
    return choice | {"message": message}


def as_delta(choice: Json) -> Json:
    """A finished choice as one chunk's."""
    delta = {key: value for key, value in choice["message"].items() if value not in (None, [])}
    if "tool_calls" in delta:
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(delta["tool_calls"])]
    return {key: value for key, value in choice.items() if key != "message"} | {"delta": delta}


def chunk_like(reply: Json, *choices: Json) -> Json:
    """Another chunk of the same stream."""
    head = {key: reply[key] for key in HEAD_FIELDS}
    blank: Json = {"delta": {}, "logprobs": None, "finish_reason": None}
    return head | {"object": "chat.completion.chunk", "choices": [blank | choice for choice in choices]}


def _merged(values: list[Any]) -> Any:
    """Texts and lists are concatenated, and objects merged key by key. Of other values, the last stands."""
    given = [value for value in values if value is not None]
    match given[-1:]:
        case []:
            return None
        case [str()]:
            return "".join(given)
        case [list()]:
            return [item for value in given for item in value]
        case [dict()]:
            keys = dict.fromkeys(key for value in given for key in value)
            columns = {key: [value[key] for value in given if value.get(key) is not None] for key in keys}
            return {key: _merged(c[:1] if key in _NEVER_SPLIT else c) for key, c in columns.items()}
    return given[-1]
