"""The shapes of vLLM's requests and replies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from credence.engines.base import Json, is_logprob
from credence.engines.chunks import HEAD_FIELDS
from credence.errors import EngineError, UnfitEngine

_HEAD = frozenset(HEAD_FIELDS)
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError)


def template_fields(request: Json) -> Json:
    """/tokenize lacks two fields that the chat route hands to the template."""
    given = {name: value for name, value in request.items() if value is not None}
    arguments: Json = {name: given[name] for name in ("documents", "reasoning_effort") if name in given}
    if "reasoning_effort" in given:
        arguments["enable_thinking"] = given["reasoning_effort"] != "none"
    fields = {name: given[name] for name in ("tools", "chat_template") if name in given}
    return fields | {"chat_template_kwargs": arguments | given.get("chat_template_kwargs", {})}


def read_request(model: str, token_ids: Sequence[int], rows: Sequence[int]) -> Json:
    return {
        "model": model,
        "prompt": token_ids,
        "max_tokens": 1,
        "temperature": 0,
        "logprobs": 0,
        "logprob_token_ids": rows,
        "return_tokens_as_token_ids": True,
    }


def read_logprobs(reply: Json, rows: Sequence[int]) -> list[float]:
    try:
        found = reply["choices"][0]["logprobs"]["top_logprobs"][0]
        logprobs = [found[f"token_id:{row}"] for row in rows]
    except (LookupError, TypeError):
        raise UnfitEngine(
            "The engine ignores `logprob_token_ids`, which scoring needs. Use vLLM 0.32 or later, "
            "with no proxy in between that drops unknown fields."
        ) from None
    if not all(map(is_logprob, logprobs)):
        raise EngineError("The engine gave a logprob that is not finite.")
    return logprobs


def as_chat_chunk(chunk: Json) -> Json:
    with expecting("a completion"):
        for choice in chunk["choices"]:
            logprobs = choice.get("logprobs") or {"tokens": [], "token_logprobs": []}
            pairs = zip(logprobs["tokens"], logprobs["token_logprobs"], strict=True)
            choice["logprobs"] = {"content": [{"token": token, "logprob": value} for token, value in pairs]}
            choice["delta"] = {"content": choice.pop("text")}
    return chunk


def checked(reply: Json, body: str) -> Json:
    """Refuse what has not OpenAI's shape, and leave only finish reasons that its clients know."""
    try:  # this runs for each token, where `expecting` would cost more than the checks
        if not reply.keys() >= _HEAD or not isinstance(reply["choices"], list):
            raise ValueError
        for choice in reply["choices"]:
            if not isinstance(choice["index"], int) or not isinstance(choice[body].get("content") or "", str):
                raise ValueError
            reason = choice.get("finish_reason")
            if reason in ("abort", "error"):
                raise EngineError(f"The engine gave up on the answer ({reason}).")
            if reason == "repetition":
                choice["finish_reason"] = "length"
    except _MISSHAPEN:
        raise _lacking("choices") from None
    return reply


@contextmanager
def expecting(what: str) -> Iterator[None]:
    try:
        yield
    except _MISSHAPEN:
        raise _lacking(what) from None


def _lacking(what: str) -> EngineError:
    return EngineError(f"The engine's reply does not hold {what}. Is it a vLLM server?")
