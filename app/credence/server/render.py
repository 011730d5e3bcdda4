"""A policy's events as OpenAI's chat completion, whole or streamed. Nothing else writes those shapes."""

from collections.abc import Awaitable, Callable

from credence.engines.base import Json
from credence.engines.deltas import Chunk, Delta
from credence.policies.events import Event, Finished, Kept, PartScored, Text, VoteProgress
from credence.scoring.usage import Usage
from credence.server.schemas import ChatRequest

Send = Callable[[Json], Awaitable[None]]


class _Renderer:
    """Scoring has the engine send more than the client asked for, which is left out here."""

    def __init__(self, body: ChatRequest, identity: str) -> None:
        self._id = f"chatcmpl-{identity}"
        self._shows_reasoning = not body.hides_reasoning
        self._shows_logprobs = bool(body.logprobs) and self._shows_reasoning
        self._shows_ids = bool(body.return_token_ids) and self._shows_reasoning

    def _head(self, chunk: Chunk, kind: str) -> Json:
        return {"id": self._id, "object": kind, "created": chunk.created, "model": chunk.model}

    def _prompt(self, chunk: Chunk) -> Json:
        return {"prompt_token_ids": chunk.prompt_ids} if self._shows_ids and chunk.prompt_ids else {}

    def _choice(self, index: int, key: str, message: Json, delta: Delta) -> Json:
        message |= delta.extras
        if delta.content is not None:
            message["content"] = delta.content
        if not self._shows_reasoning:
            message.pop("reasoning_content", None)
        elif delta.reasoning:
            message["reasoning"] = delta.reasoning
        if delta.tool_calls:
            message["tool_calls"] = delta.tool_calls
        choice = {"index": index, key: message, "logprobs": None, "finish_reason": None}
        if self._shows_logprobs and delta.logprob_entries is not None:
            choice["logprobs"] = {"content": delta.logprob_entries, "refusal": None}
        if self._shows_ids and delta.token_ids:
            choice["token_ids"] = delta.token_ids
        return choice


class Completion(_Renderer):
    def json(self, kept: Kept, usage: Usage) -> Json:
        choices = []
        for index in sorted(kept.texts):
            blank: Json = {"role": "assistant", "content": None, "refusal": None}
            choice = self._choice(index, "message", blank, kept.delta(index))
            if calls := blank.get("tool_calls"):
                blank["tool_calls"] = [{key: call[key] for key in call if key != "index"} for call in calls]
            choices.append(choice | _ending(kept.endings[index]) | _scores(kept.endings[index]))
        chunk, vote = kept.texts[0][0].chunk, {"tts": choices[0]["tts"]} if "tts" in choices[0] else {}
        head = self._head(chunk, "chat.completion") | self._prompt(chunk) | chunk.extras
        return head | {"choices": choices, "usage": without_nulls(usage.report())} | vote


class Stream(_Renderer):
    """Fed events, it sends their chunks."""

    def __init__(self, body: ChatRequest, identity: str, send: Send) -> None:
        super().__init__(body, identity)
        self._wants_usage = body.wants_usage
        self._counts_on_the_way = getattr(body.stream_options, "continuous_usage_stats", False)  # vLLM's
        self._send = send
        self._first: Json = {}
        self._opened: set[int] = set()

    async def feed(self, event: Event) -> None:
        if isinstance(event, Text | VoteProgress) and event.index not in self._opened:
            self._opened.add(event.index)
            self._first = self._first or self._head(event.chunk, "chat.completion.chunk")
            await self._chunk(
                event.index, {"role": "assistant", "content": ""}, beside=self._prompt(event.chunk)
            )
        match event:
            case Text(index, chunk, delta):
                choice = self._choice(index, "delta", {}, delta)
                if any(choice["delta"].values()) or choice["logprobs"] or delta.token_ids or chunk.extras:
                    usage = {"usage": chunk.usage} if self._counts_on_the_way and chunk.usage else {}
                    await self._send(self._first | chunk.extras | usage | {"choices": [choice]})
            case PartScored(index):
                # Some clients drop a chunk whose delta is empty.
                await self._chunk(index, {"content": ""}, {"confidence": event.confidence})
            case VoteProgress(index, _, vote):
                await self._chunk(index, {"content": ""}, beside={"tts": vote.model_dump()})
            case Finished(index):
                # OpenAI's stream helper keeps extra fields only if they are inside `delta`.
                scores = _scores(event)
                vote_alone = {"tts": scores["tts"]} if event.vote else {}
                await self._chunk(index, scores, _ending(event) | scores, vote_alone)

    async def flush(self, usage: Usage) -> None:
        if self._wants_usage:
            await self._send(self._first | {"choices": [], "usage": without_nulls(usage.report())})

    def _chunk(
        self, index: int, delta: Json, own: Json | None = None, beside: Json | None = None
    ) -> Awaitable[None]:
        choice = {"index": index, "delta": delta, "logprobs": None, "finish_reason": None} | (own or {})
        return self._send(self._first | (beside or {}) | {"choices": [choice]})


def _ending(event: Finished) -> Json:
    return {"finish_reason": event.finish_reason, "stop_reason": event.stop_reason}


def _scores(event: Finished) -> Json:
    parts = {"confidence": event.confidence, "tts": event.vote}
    return {name: part.model_dump() for name, part in parts.items() if part}


def without_nulls(value: Json) -> Json:
    """vLLM writes null for many fields that the specification wants left out."""
    return {
        key: without_nulls(item) if isinstance(item, dict) else item
        for key, item in value.items()
        if item is not None
    }
