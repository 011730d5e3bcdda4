"""The routes that choose one answer from many samples."""

from collections.abc import Awaitable, Callable
from functools import partial

from credence.adapter.scope import temperature_of
from credence.concurrency import gather_or_cancel
from credence.engines.base import Json
from credence.engines.chunks import chunk_like
from credence.policies.abstention import Procedure, apply_abstention, threshold_of, without_answers
from credence.policies.choices import Emit, completion_of
from credence.policies.vote import Outcome, VotePlan, hold_vote
from credence.server.render import Wire, emit_completion
from credence.server.schemas import EarlyStopRequest, VoteRequest
from credence.server.service import Call

_Progress = Callable[[Json, int, Json], Awaitable[None]]


async def complete_vote(call: Call, body: VoteRequest) -> Json:
    wire = Wire(body, call.scorer)
    return wire.completion(await _decide(call, body, wire, None))


async def stream_vote(call: Call, body: VoteRequest, emit: Emit) -> None:
    wire = Wire(body, call.scorer)
    send = wire.sender(emit)
    opened: dict[int, Json] = {}

    async def progress(sample_head: Json, index: int, summary: Json) -> None:
        head = next(iter(opened.values()), sample_head)
        if index not in opened:
            opened[index] = head
            await send(chunk_like(head, {"index": index, "delta": {"role": "assistant"}}))
        await send(chunk_like(head, {"index": index, "delta": {"content": ""}}) | {"tts": summary})

    completion = await _decide(call, body, wire, progress)
    await emit_completion(completion | next(iter(opened.values())), body.wants_usage, send, opened=True)


async def _decide(call: Call, body: VoteRequest, wire: Wire, progress: _Progress | None) -> Json:
    job = call.job(wire.engine_request, body.sample_options)
    temperature = temperature_of(job.request)
    # Greedy samples are all one answer, whose agreeing with itself says nothing.
    max_samples = body.max_samples if temperature else 1
    if isinstance(body, EarlyStopRequest):
        procedure = Procedure(temperature, max_samples, stops_early=True, threshold=body.threshold)
    else:
        procedure = Procedure(temperature, max_samples)
    least = await threshold_of(call.scorer, job.options, procedure)
    fit = call.scorer.adapter.votes if call.scorer.adapter else None
    at_once = body.wave_size or (1 if procedure.stops_early else max_samples)
    plan = VotePlan(procedure.rule(fit), max_samples, at_once, procedure.opens_greedily(fit))

    async def report(index: int, so_far: Outcome) -> None:
        if progress:
            await progress(
                so_far.chosen.head,
                index,
                so_far.summary if least is None else without_answers(so_far.summary),
            )

    outcomes = await gather_or_cancel(
        hold_vote(job, plan, call.service.embedder, index, partial(report, index))
        for index in range(job.choices)
    )
    completion = completion_of([outcome.chosen for outcome in outcomes], job.usage)
    choices = []
    for choice, outcome in zip(completion["choices"], outcomes, strict=True):
        given = apply_abstention(choice, least)
        choices.append(
            given | {"tts": outcome.summary if given is choice else without_answers(outcome.summary)}
        )
    return completion | {"choices": choices, "tts": choices[0]["tts"]}
