"""A chat completion, whole or streamed."""

from contextlib import aclosing

from credence.adapter.scope import temperature_of
from credence.engines.base import Json
from credence.errors import EngineError
from credence.policies.abstention import Procedure, apply_abstention, threshold_of
from credence.policies.choices import UNFINISHED, Emit, Job, complete_choices, stream_choices
from credence.server.render import Wire, emit_completion
from credence.server.schemas import ChatRequest
from credence.server.service import Call


async def complete_chat(call: Call, chat: ChatRequest) -> Json:
    wire = Wire(chat, call.scorer)
    if chat.confidence is None:
        reply = await call.scorer.engine.complete(wire.engine_request)
        call.usage.note(reply.get("usage"))
        return wire.completion(reply)
    job = call.job(wire.engine_request, chat.confidence)
    return wire.completion(await _screened_completion(job, await _least_score(job)))


async def stream_chat(call: Call, chat: ChatRequest, emit: Emit) -> None:
    wire = Wire(chat, call.scorer)
    send = wire.sender(emit)
    if chat.confidence is None:
        await _relay_unscored(call, wire.engine_request, chat.wants_usage, send)
        return
    job = call.job(wire.engine_request, chat.confidence)
    least = await _least_score(job)
    if least is None:
        await stream_choices(job, send)
    else:
        # Text that may be withheld cannot go out before its score is known.
        request = {name: value for name, value in job.request.items() if name != "stream_options"}
        completion = await _screened_completion(Job(call.scorer, request, job.options, job.usage), least)
        await emit_completion(completion, chat.wants_usage, send)


async def _least_score(job: Job) -> float | None:
    return await threshold_of(job.scorer, job.options, Procedure(temperature_of(job.request)))


async def _screened_completion(job: Job, least: float | None) -> Json:
    completion = await complete_choices(job)
    return completion | {"choices": [apply_abstention(choice, least) for choice in completion["choices"]]}


async def _relay_unscored(call: Call, request: Json, wants_usage: bool, send: Emit) -> None:
    unfinished = request.get("n") or 1
    counted = request if wants_usage else request | {"stream_options": {"include_usage": True}}
    async with aclosing(call.scorer.engine.stream(counted)) as chunks:
        async for chunk in chunks:
            unfinished -= sum(bool(choice.get("finish_reason")) for choice in chunk["choices"])
            call.usage.note(chunk.get("usage"))
            if chunk["choices"] or wants_usage:
                await send(chunk)
    if unfinished:
        raise EngineError(UNFINISHED)
