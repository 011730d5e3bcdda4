"""Making an engine's reply what the client asked for, in the shape of OpenAI's specification."""

from credence.engines.base import Json
from credence.engines.chunks import as_delta, chunk_like
from credence.policies.choices import Emit
from credence.scoring.generation import SCORING_FIELDS
from credence.scoring.scorer import Scorer
from credence.server.schemas import ChatRequest


class Wire:
    """Scoring asks the engine for more than the client did. This adds that, and takes it out again."""

    def __init__(self, chat: ChatRequest, scorer: Scorer) -> None:
        request, scored = chat.for_engine(scorer.model.name), chat.confidence is not None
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

    def sender(self, emit: Emit) -> Emit:
        return lambda chunk: emit(self._reply(chunk, "delta"))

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


async def emit_completion(completion: Json, with_usage: bool, emit: Emit, opened: bool = False) -> None:
    """Stream a completion that had to be decided first. `opened`: each choice has had its first chunk."""
    for choice in completion["choices"]:
        body, index = as_delta(choice), {"index": choice["index"]}
        role = {"role": body["delta"].pop("role", "assistant")}
        if not opened:
            ids = {"prompt_token_ids": completion.get("prompt_token_ids")}
            await emit(chunk_like(completion, index | {"delta": role}) | ids)
        ours = {name: body.pop(name) for name in ("confidence", "tts") if name in body}
        ending = {name: body.pop(name) for name in ("finish_reason", "stop_reason") if name in body}
        await emit(chunk_like(completion, body))
        summary = {"tts": ours["tts"]} if "tts" in ours else {}
        await emit(chunk_like(completion, index | ending | ours | {"delta": dict(ours)}) | summary)
    if with_usage:
        await emit(chunk_like(completion) | {"usage": completion["usage"]})


def _without_nulls(value: Json) -> Json:
    """vLLM writes null for many fields that the specification wants left out."""
    return {
        key: _without_nulls(item) if isinstance(item, dict) else item
        for key, item in value.items()
        if item is not None
    }
