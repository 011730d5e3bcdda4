"""A chat completion with a confidence on each choice, whole or streamed."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from credence.api.wire import Wire
from credence.engines.base import Json
from credence.errors import EngineError
from credence.scoring.scorer import Scorer
from credence.scoring.transcript import Answer, Transcript, answers_in

Emit = Callable[[Json], Awaitable[None]]


async def complete_chat(scorer: Scorer, request: Json, scored: bool) -> Json:
    wire = Wire(request, scored)
    reply = await scorer.engine.complete(wire.engine_request)
    if scored:
        confidences = await asyncio.gather(*(scorer.score(request, answer) for answer in answers_in(reply)))
        for choice, confidence in zip(reply["choices"], confidences, strict=True):
            choice["confidence"] = confidence.model_dump()
    return wire.completion(reply)


async def stream_chat(scorer: Scorer, request: Json, scored: bool, emit: Emit) -> None:
    """Text goes out as it comes. Only a choice's `finish_reason` waits for its score."""
    wire = Wire(request, scored)
    transcripts: defaultdict[int, Transcript] = defaultdict(Transcript)
    prompt_ids = None
    unfinished = request.get("n") or 1
    usage_chunk = None
    scoring: list[asyncio.Task[None]] = []

    async def finish(chunk: Json, answer: Answer | None) -> None:
        confidence = (await scorer.score(request, answer)).model_dump()
        # OpenAI's stream helper keeps extra fields only if they are inside `delta`.
        chunk["choices"][0] |= {"confidence": confidence, "delta": {"confidence": confidence}}
        await emit(chunk)

    try:
        async with aclosing(scorer.engine.stream(wire.engine_request)) as chunks:
            async for chunk in chunks:
                prompt_ids = prompt_ids or chunk.get("prompt_token_ids")
                if not chunk["choices"]:
                    usage_chunk = chunk
                    continue
                finished = []
                for choice in chunk["choices"]:
                    if scored:
                        transcripts[choice["index"]].feed(choice)
                    if choice.get("finish_reason"):
                        unfinished -= 1
                        if scored:
                            finished.append((_split_ending(chunk, choice), transcripts.pop(choice["index"])))
                await emit(wire.chunk(chunk))
                scoring += [
                    asyncio.create_task(finish(ending, t.answer(prompt_ids))) for ending, t in finished
                ]
        await asyncio.gather(*scoring)
    finally:
        for task in scoring:
            task.cancel()
    if unfinished:
        raise EngineError("The engine ended its stream before the answer was finished.")
    if usage_chunk:
        await emit(wire.chunk(usage_chunk))


def _split_ending(chunk: Json, choice: Json) -> Json:
    """Move the finish reason into a chunk of its own, since this one may carry text."""
    ending = {"index": choice["index"], "logprobs": None, "finish_reason": choice["finish_reason"]}
    choice["finish_reason"] = None
    if "stop_reason" in choice:
        ending["stop_reason"] = choice.pop("stop_reason")
    return {key: chunk[key] for key in ("id", "object", "created", "model")} | {"choices": [ending]}
