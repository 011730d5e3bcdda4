"""The shapes of vLLM's requests, and of its replies to reads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from credence.engines.base import Json, is_logprob
from credence.errors import EngineError, UnfitEngine

MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError)
_TOKENIZE_FIELDS = ("tools", "chat_template", "add_generation_prompt", "continue_final_message")


def template_fields(request: Json) -> Json:
    """/tokenize lacks two fields that the chat route hands to the template."""
    given = {name: value for name, value in request.items() if value is not None}
    arguments: Json = {name: given[name] for name in ("documents", "reasoning_effort") if name in given}
    if "reasoning_effort" in given:
        arguments["enable_thinking"] = given["reasoning_effort"] != "none"
    fields = {name: given[name] for name in _TOKENIZE_FIELDS if name in given}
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


@contextmanager
def expecting(what: str) -> Iterator[None]:
    try:
        yield
    except MISSHAPEN:
        raise EngineError(f"The engine's reply does not hold {what}. Is it a vLLM server?") from None
