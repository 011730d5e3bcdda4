"""Generating the choices of a chat request, each with its confidence, in the engine's own dialect."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, aclosing, closing
from dataclasses import dataclass
from functools import partial

from credence.concurrency import gather_or_cancel
from credence.engines.base import Json
from credence.engines.chunks import HEAD_FIELDS, chunk_like, joined
from credence.errors import EngineError
from credence.scoring.confidence import Confidence, Segment
from credence.scoring.generation import Generation, Position
from credence.scoring.options import ConfidenceOptions
from credence.scoring.scorer import Scorer
from credence.scoring.tracker import Tracker
from credence.scoring.usage import Usage

Emit = Callable[[Json], Awaitable[None]]

# "length" is the standard reason that tells every client that the answer is incomplete.
_CUT = {"finish_reason": "length", "stop_reason": "stop_below"}
UNFINISHED = "The engine ended its stream before the answer was finished."


@dataclass(frozen=True)
class Job:
    """One request's work. `request` asks the engine for what scoring needs."""

    scorer: Scorer
    request: Json
    options: ConfidenceOptions
    usage: Usage

    @property
    def choices(self) -> int:
        return self.request.get("n") or 1

    def single(self, index: int) -> Json:
        """The request that gives choice `index` alone, so that it can be cancelled alone."""
        request = {name: value for name, value in self.request.items() if name not in ("n", "stream_options")}
        if request.get("seed") is not None:
            request["seed"] = (request["seed"] + index + 2**63) % 2**64 - 2**63
        return request

    def tracker(self, request: Json, report: Callable[[Segment], Awaitable[None]] | None = None) -> Tracker:
        return Tracker(self.scorer, request, self.options, self.usage, report)


@dataclass(frozen=True)
class Sample:
    head: Json  # the fields that a completion has beside `choices` and `usage`
    choice: Json
    confidence: Confidence
    answer: Generation | None

    @property
    def text(self) -> str:
        return self.choice["message"].get("content") or ""


def completion_of(samples: list[Sample], usage: Usage) -> Json:
    choices = [
        sample.choice | {"index": index, "confidence": sample.confidence.model_dump()}
        for index, sample in enumerate(samples)
    ]
    return samples[0].head | {"object": "chat.completion", "choices": choices, "usage": usage.report()}


async def complete_choices(job: Job) -> Json:
    if job.options.stop_below:
        samples = await gather_or_cancel(draw_sample(job, job.single(index)) for index in range(job.choices))
        return completion_of(samples, job.usage)
    reply = await job.scorer.engine.complete(job.request)

    async def score(choice: Json) -> None:
        with closing(job.tracker(job.request)) as tracker:
            tracker.feed(choice, reply.get("prompt_token_ids"))
            choice["confidence"] = (await tracker.finish()).model_dump()

    await gather_or_cancel(map(score, reply["choices"]))
    return reply | {"usage": job.usage.report(reply.get("usage"))}


async def draw_sample(job: Job, request: Json) -> Sample:
    """One whole choice. It is streamed from the engine, so that it is counted even if it is cancelled."""
    head: Json = {}
    parts: list[Json] = []
    with closing(job.tracker(request)) as tracker:
        async with aclosing(job.scorer.engine.stream(request)) as chunks:
            async for chunk in chunks:
                if tracker.cut:
                    break
                head = head or {name: chunk.get(name) for name in (*HEAD_FIELDS, "prompt_token_ids")}
                for part in chunk["choices"]:
                    tracker.feed(part, head["prompt_token_ids"])
                    parts.append(part)
        if not tracker.cut and not (parts and parts[-1].get("finish_reason")):
            raise EngineError(UNFINISHED)
        confidence = await tracker.finish()
    choice = _cut(joined(parts), tracker.cut) if tracker.cut else joined(parts)
    return Sample(head, choice, confidence, tracker.answer)


def _cut(choice: Json, position: Position) -> Json:
    """How far the engine ran on while the read was made is chance, so that text is left out."""
    choice["message"]["content"] = choice["message"]["content"][: position.end]
    choice["message"].pop("tool_calls", None)
    del choice["logprobs"]["content"][position.tokens :]
    del choice["token_ids"][position.tokens :]
    return choice | _CUT


async def stream_choices(job: Job, emit: Emit) -> None:
    """Text goes out as it comes. Only a choice's `finish_reason` waits for its scores."""
    head: Json = {}
    if job.options.stop_below:
        await gather_or_cancel(
            _relay(job, job.single(index), index, head, emit) for index in range(job.choices)
        )
        from_engine = None
    else:
        from_engine = await _relay(job, job.request, 0, head, emit)
    if (job.request.get("stream_options") or {}).get("include_usage"):
        await emit(chunk_like(head) | {"usage": job.usage.report(from_engine)})


async def _relay(job: Job, request: Json, first_index: int, head: Json, emit: Emit) -> Json | None:
    """Gives the engine's usage. Relays that share `head` make one stream."""

    async def report(index: int, segment: Segment) -> None:
        segments = [segment.model_dump(exclude={"revised_score"})]
        # Some clients drop a chunk whose delta is empty.
        await emit(
            chunk_like(head, {"index": index, "delta": {"content": ""}, "confidence": {"segments": segments}})
        )

    async def finish(index: int, ending: Json) -> None:
        confidence = (await trackers[index].finish()).model_dump()
        # OpenAI's stream helper keeps extra fields only if they are inside `delta`.
        scored = {"index": index, "confidence": confidence, "delta": {"confidence": confidence}}
        await emit(chunk_like(head, ending | scored))

    indices = range(first_index, first_index + (request.get("n") or 1))
    trackers = {index: job.tracker(request, partial(report, index)) for index in indices}
    finishing: list[asyncio.Task[None]] = []
    prompt_ids = usage = None
    with ExitStack() as stack:
        for tracker in trackers.values():
            stack.callback(tracker.close)
        async with aclosing(job.scorer.engine.stream(request)) as chunks:
            async for chunk in chunks:
                if trackers[first_index].cut:  # only a request for one choice has `stop_below`
                    break
                head |= {} if head else {name: chunk[name] for name in HEAD_FIELDS}
                prompt_ids = prompt_ids or chunk.get("prompt_token_ids")
                if not chunk["choices"]:
                    usage = chunk.get("usage")
                    continue
                endings = {}
                for choice in chunk["choices"]:
                    choice["index"] += first_index
                    trackers[choice["index"]].feed(choice, prompt_ids)
                    if choice.get("finish_reason"):
                        endings[choice["index"]] = _take_ending(choice)
                chunk |= head
                await emit(chunk)
                for index, ending in endings.items():
                    finishing.append(asyncio.create_task(finish(index, ending)))
                    stack.callback(finishing[-1].cancel)
        await asyncio.gather(*finishing)
        if len(finishing) < len(trackers):
            if not trackers[first_index].cut:
                raise EngineError(UNFINISHED)
            await finish(first_index, _CUT)
    return usage


def _take_ending(choice: Json) -> Json:
    """The finish reason moves to a chunk of its own, since this one may carry text."""
    ending: Json = {name: choice.pop(name) for name in ("finish_reason", "stop_reason") if name in choice}
    choice["finish_reason"] = None
    return ending
