"""Generating the choices of a chat request, each with its confidence."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import ExitStack, aclosing
from dataclasses import dataclass, replace
from functools import partial

from credence.concurrency import gather_or_cancel
from credence.engines.base import Chats, Json
from credence.engines.deltas import Chunk, Delta
from credence.policies.events import Emit, Finished, Kept, Origin, PartScored, Text
from credence.scoring.confidence import Confidence, Part
from credence.scoring.generation import Generation, going_on
from credence.scoring.options import ConfidenceOptions
from credence.scoring.scorer import Scorer
from credence.scoring.thinking import ThoughtTracker
from credence.scoring.tracker import Tracker
from credence.scoring.usage import Usage

# "length" is the standard reason that tells every client that the answer is incomplete.
_CUT = ("length", "stop_below")


@dataclass(frozen=True)
class Job:
    """One request's work. Its sampling settings are resolved."""

    scorer: Scorer
    request: Json
    options: ConfidenceOptions
    usage: Usage

    @property
    def choices(self) -> int:
        return self.request.get("n") or 1

    @property
    def may_interrupt(self) -> bool:
        return bool(self.options.stop_below) or self.options.stop_thinking_above is not None

    def single(self, index: int) -> Json:
        """The request that gives choice `index` alone, so that it can be cancelled alone."""
        request = {name: value for name, value in self.request.items() if name not in ("n", "stream_options")}
        if request.get("seed") is not None:
            request["seed"] = (request["seed"] + index + 2**63) % 2**64 - 2**63
        return request


@dataclass(frozen=True)
class Sample:
    """A whole choice that nobody has seen yet."""

    chunk: Chunk  # its first
    delta: Delta
    confidence: Confidence
    origin: Origin | None

    @property
    def generation(self) -> Generation | None:
        return self.origin.generation if self.origin else None

    @property
    def text(self) -> str:
        return self.delta.content or ""


async def stream_choices(job: Job, emit: Emit) -> None:
    """Text goes out as it comes. Only a choice's end waits for its scores."""
    if job.may_interrupt:
        await gather_or_cancel(
            _relay(job, job.single(index), emit, first=index) for index in range(job.choices)
        )
    else:
        await _relay(job, job.request, emit)


async def draw_choices(job: Job) -> list[Sample]:
    if job.may_interrupt:
        return await gather_or_cancel(draw_sample(job, job.single(index)) for index in range(job.choices))
    request = {name: value for name, value in job.request.items() if name != "stream_options"}
    return await _draw(job, request, streamed=False)


async def draw_sample(job: Job, request: Json) -> Sample:
    """One choice. It is streamed from the engine, so that it is counted even if it is cancelled."""
    [sample] = await _draw(job, request, streamed=True)
    return sample


async def relay_unscored(engine: Chats, request: Json, streamed: bool, usage: Usage, emit: Emit) -> None:
    counted = request | {"stream_options": (request.get("stream_options") or {}) | {"include_usage": True}}
    chunks = engine.stream(counted) if streamed else _alone(partial(engine.complete, request))
    async with aclosing(chunks):
        async for chunk in chunks:
            usage.note(chunk.usage)
            for delta in chunk.deltas:
                await emit(Text(delta.index, chunk, delta))
                if delta.finish_reason:
                    await emit(Finished(delta.index, delta.finish_reason, delta.stop_reason, None))


async def _draw(job: Job, request: Json, streamed: bool) -> list[Sample]:
    kept, samples = Kept(), []
    for index, tracker in enumerate(await _relay(job, request, kept.feed, streamed=streamed, seen=False)):
        delta, end = kept.delta(index), kept.endings[index]
        if tracker.cut:  # how far the engine ran on while a read was made is chance, so that is left out
            delta = delta.cut(tracker.cut.end, tracker.cut.tokens)
        delta = replace(delta, finish_reason=end.finish_reason, stop_reason=end.stop_reason)
        assert end.confidence
        samples.append(Sample(kept.texts[index][0].chunk, delta, end.confidence, end.origin))
    return samples


async def _relay(
    job: Job, request: Json, emit: Emit, first: int = 0, streamed: bool = True, seen: bool = True
) -> list[Tracker]:
    """Follow one request to the engine. Its choices count from `first`; `seen`: a client gets them live."""

    async def report(index: int, part: Part) -> None:
        await emit(PartScored(first + index, part))

    async def finish(index: int, ending: tuple[str | None, str | int | None]) -> None:
        confidence = await trackers[index].finish()
        origin = Origin(job.scorer, request, trackers[index].generation)
        await emit(
            Finished(first + index, *(_CUT if trackers[index].cut else ending), confidence, None, origin)
        )

    trackers = [
        Tracker(job.scorer, request, job.options, job.usage, partial(report, index) if seen else None)
        for index in range(request.get("n") or 1)
    ]
    finishing: list[asyncio.Task[None]] = []
    prompt_ids = None
    chunks = (
        _streamed(job.scorer, request, trackers[0])
        if streamed
        else _alone(partial(job.scorer.complete, request))
    )
    with ExitStack() as stack:
        for tracker in trackers:
            stack.callback(tracker.close)
        async with aclosing(chunks):
            async for chunk in chunks:
                if trackers[0].cut:  # only a request for one choice has `stop_below`
                    break
                prompt_ids = prompt_ids or chunk.prompt_ids
                job.usage.prompt_tokens = len(prompt_ids or ())
                for delta in chunk.deltas:
                    tracker = trackers[delta.index]
                    job.usage.answer_tokens += len(delta.token_ids)
                    await emit(Text(first + delta.index, chunk, await tracker.feed(delta, prompt_ids)))
                    await tracker.report_scores()
                    if delta.finish_reason:
                        ending = delta.finish_reason, delta.stop_reason
                        finishing.append(asyncio.create_task(finish(delta.index, ending)))
                        stack.callback(finishing[-1].cancel)
                if chunk.usage and not (streamed and chunk.deltas):
                    job.usage.note(chunk.usage)
                if trackers[0].cut:
                    break
        await (asyncio.gather(*finishing) if finishing else finish(0, _CUT))
    return trackers


def _streamed(scorer: Scorer, request: Json, tracker: Tracker) -> AsyncGenerator[Chunk, None]:
    thoughts = tracker.thoughts
    return (
        _then_answering(scorer, request, thoughts)
        if thoughts and thoughts.may_stop
        else scorer.stream(request)
    )


async def _then_answering(
    scorer: Scorer, request: Json, thoughts: ThoughtTracker
) -> AsyncGenerator[Chunk, None]:
    """One choice's chunks. Where its thoughts are ended, those of a second request follow."""
    prompt_tokens = 0
    async with aclosing(scorer.stream(request)) as chunks:
        async for chunk in chunks:
            prompt_tokens = prompt_tokens or len(chunk.prompt_ids or ())
            yield chunk
            if thoughts.answer_after:
                break
    if after := thoughts.answer_after:
        rest = going_on(request) | {name: request[name] for name in ("seed", "logprobs") if name in request}
        rest["max_tokens"] = scorer.room_after(request, prompt_tokens, len(after) - prompt_tokens)
        async with aclosing(scorer.stream(rest, after)) as chunks:
            async for chunk in chunks:
                yield replace(chunk, usage=None)


async def _alone(complete: Callable[[], Awaitable[Chunk]]) -> AsyncGenerator[Chunk, None]:
    yield await complete()
