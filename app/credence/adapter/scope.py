"""Whether a request is like those that an adapter was fitted on."""

import json
import math
import zlib
from typing import Any

import pydantic_core
from pydantic import BaseModel

from credence.engines.base import Json
from credence.hashing import digest
from credence.memo import once_a_request

DEFAULT_TEMPERATURE = 1.0  # as in OpenAI's API

# Fields that change what an answer looks like, each with the values that leave it alone.
_RESHAPING: dict[str, list[Any]] = {
    "response_format": [{"type": "text"}],
    "repetition_penalty": [1],
    "tool_choice": ["auto", "none"],
    "add_generation_prompt": [True],
    "add_special_tokens": [False],
    "return_tokens_as_token_ids": [False],  # the features need each token's text
    **{name: [0] for name in ("frequency_penalty", "presence_penalty", "min_tokens")},
    **{name: [False] for name in ("continue_final_message", "ignore_eos", "use_beam_search", "echo")},
    **{name: [[]] for name in ("tools", "functions", "documents", "bad_words", "stop_token_ids")},
    **{name: [{}] for name in ("logit_bias", "chat_template_kwargs", "structured_outputs")},
    **{
        name: []
        for name in "allowed_token_ids chat_template reasoning_effort thinking_token_budget "
        "truncate_prompt_tokens repetition_detection logits_processors".split()
    },
}


ANY_VALUE = "*"
_MOST_BYTES_NORMALISED = 2**18


class Scope(BaseModel):
    max_temperature: float
    max_prompt_tokens: int
    max_answer_tokens: int
    settings: list[dict[str, str]] = [{}]  # each way of asking that was fitted, as `settings_of` gives it

    def excess(self, request: Json, prompt_tokens: int, answer_tokens: int) -> str | None:
        """How a request lies outside the scope, in words. None where it lies inside."""
        if temperature_of(request) > self.max_temperature:
            return f"The temperature is above {self.max_temperature:g}, the highest that the adapter covers"
        if prompt_tokens > self.max_prompt_tokens:
            return f"The prompt is over the {self.max_prompt_tokens:,} tokens that the adapter covers"
        if answer_tokens > self.max_answer_tokens:
            return f"The answer is over the {self.max_answer_tokens:,} tokens that the adapter covers"
        given = settings_of(request)
        differences = (
            [
                name
                for name in {*fitted, *given}
                if name not in given or fitted.get(name) not in (ANY_VALUE, given[name])
            ]
            for fitted in self.settings
        )
        if names := min(differences, key=len):
            return f"The adapter was fitted with another `{min(names)}`"
        return None


def temperature_of(request: Json) -> float:
    """The temperature of a request whose sampling settings were resolved, as `Scorer.resolved` does."""
    return float(request["temperature"])


def narrowing_of(request: Json) -> tuple[float, float, float]:
    """`top_p`, `top_k` and `min_p`. Narrowed samples agree more often, without being right more often."""
    top_p, top_k = request.get("top_p"), request.get("top_k") or 0
    return 1 if top_p is None else top_p, top_k if top_k > 0 else math.inf, request.get("min_p") or 0


def settings_of(request: Json) -> dict[str, str]:
    """A digest of each field of the request that changes what an answer looks like."""
    return {
        name: _digest(value)
        for name, value in request.items()
        if name in _RESHAPING and value not in (None, *_RESHAPING[name])
    }


@once_a_request
def _digest(value: Any) -> str:
    """1 and 1.0 are the same, and so are two orders of keys, but for a value too large to sort quickly."""
    if len(written := pydantic_core.to_json(value)) > _MOST_BYTES_NORMALISED:
        return f"{len(written)}:{zlib.crc32(written)}"
    plain = json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True)
    return digest(plain, 12)


def wants_json(request: Json) -> bool:
    return bool(settings_of(request).keys() & {"response_format", "structured_outputs", "tools"})


def is_text_only(request: Json) -> bool:
    """Token ids do not reproduce an image or a sound, so a read would see another prompt."""
    return _are_text(request["messages"])


@once_a_request
def _are_text(messages: list[Json]) -> bool:
    contents = (message.get("content") for message in messages)
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return all(part.get("type") in ("text", "refusal") for part in parts)
