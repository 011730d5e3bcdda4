"""Making an engine's reply what the client asked for, in the shape of OpenAI's specification."""

from credence.engines.base import Json
from credence.scoring.transcript import SCORING_FIELDS


class Wire:
    """Scoring asks the engine for more than the client did. This adds that, and takes it out again."""

    def __init__(self, request: Json, scored: bool) -> None:
        # vLLM's `include_reasoning: false` would withhold the token ids too, so we do the hiding.
        self._hide_reasoning = scored and request.get("include_reasoning") is False
        self._show_logprobs = bool(request.get("logprobs")) and not self._hide_reasoning
        self._show_ids = bool(request.get("return_token_ids")) and not self._hide_reasoning
        self.engine_request = request | SCORING_FIELDS if scored else request
        if self._hide_reasoning:
            self.engine_request["include_reasoning"] = True

    def completion(self, reply: Json) -> Json:
        for choice in reply["choices"]:
            choice["message"] = {"content": None, "refusal": None} | _without_nulls(choice["message"])
        return self._reply(_without_nulls(reply), "message")

    def chunk(self, chunk: Json) -> Json:
        return self._reply(chunk, "delta")

    def _reply(self, reply: Json, body: str) -> Json:
        if not self._show_ids:
            reply.pop("prompt_token_ids", None)
        if reply.get("usage"):
            reply["usage"] = _without_nulls(reply["usage"])
        for choice in reply["choices"]:
            logprobs = self._show_logprobs and choice.get("logprobs")
            choice["logprobs"] = {"refusal": None} | logprobs if logprobs else None
            if not self._show_ids:
                choice.pop("token_ids", None)
            if self._hide_reasoning:
                choice[body].pop("reasoning", None)
                choice[body].pop("reasoning_content", None)
        return reply


def _without_nulls(value: Json) -> Json:
    """vLLM writes null for many fields that the specification wants left out."""
    return {
        key: _without_nulls(item) if isinstance(item, dict) else item
        for key, item in value.items()
        if item is not None
    }
