"""Whether a request is like those that an adapter was fitted on."""

from typing import Any

from pydantic import BaseModel

from credence.engines.base import Json
from credence.scoring.transcript import Answer

DEFAULT_TEMPERATURE = 1.0  # as in OpenAI's API

# Fields that change what an answer looks like, each with the values that leave it alone.
_RESHAPING: dict[str, list[Any]] = {
    "response_format": [{"type": "text"}],
    "repetition_penalty": [1],
    "add_generation_prompt": [True],
    "return_tokens_as_token_ids": [False],  # the statistics need each token's text
    **{name: [0] for name in ("frequency_penalty", "presence_penalty", "min_tokens")},
    **{name: [False] for name in ("continue_final_message", "ignore_eos", "use_beam_search", "echo")},
    **{name: [[]] for name in ("tools", "functions", "documents", "bad_words", "stop_token_ids")},
    **{name: [{}] for name in ("logit_bias", "chat_template_kwargs", "structured_outputs")},
    **{
        name: []
        for name in ("allowed_token_ids", "chat_template", "reasoning_effort", "thinking_token_budget")
    },
}


class Scope(BaseModel):
    max_temperature: float
    max_prompt_tokens: int
    max_answer_tokens: int

    def covers(self, request: Json, answer: Answer) -> bool:
        return (
            temperature_of(request) <= self.max_temperature
            and len(answer.prompt_ids) <= self.max_prompt_tokens
            and len(answer.token_ids) <= self.max_answer_tokens
            and reshaping_field(request) is None
        )


def temperature_of(request: Json) -> float:
    temperature = request.get("temperature")
    return DEFAULT_TEMPERATURE if temperature is None else float(temperature)


def is_narrowed(request: Json) -> bool:
    """Samples from a cut-down distribution agree more often, without being right more often."""
    return (
        request.get("top_p") not in (None, 1) or (request.get("top_k") or 0) > 0 or bool(request.get("min_p"))
    )


def reshaping_field(request: Json) -> str | None:
    """The first field of the request that changes what an answer looks like."""
    return next(
        (name for name, neutral in _RESHAPING.items() if request.get(name) not in (None, *neutral)), None
    )


def is_text_only(request: Json) -> bool:
    """Token ids do not reproduce an image or a sound, so a read would see another prompt."""
    contents = (message.get("content") for message in request["messages"])
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return all(part.get("type") in ("text", "refusal") for part in parts)
