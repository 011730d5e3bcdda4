"""The routes that choose one answer from many samples."""

from collections.abc import Awaitable, Callable
from functools import partial

from credence.api.schemas import EarlyStopRequest, VoteRequest
from credence.api.service import Call
from credence.api.wire import Wire, emit_completion
from credence.concurrency import together
from credence.engines.base import Json
from credence.engines.chunks import chunk_like
from credence.sampling.abstention import Procedure, least_score, screened, without_answers
from credence.sampling.choices import Emit, completion_of
from credence.sampling.vote import Outcome, VotePlan, hold_vote
from credence.scoring.scope import temperature_of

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
    least = await least_score(call.scorer, job.options, procedure)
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

    outcomes = await together(
        hold_vote(job, plan, call.service.embedder, index, partial(report, index))
        for index in range(job.choices)
    )
    completion = completion_of([outcome.chosen for outcome in outcomes], job.usage)
    choices = []
    for choice, outcome in zip(completion["choices"], outcomes, strict=True):
        given = screened(choice, least)
        choices.append(
            given | {"tts": outcome.summary if given is choice else without_answers(outcome.summary)}
        )
    return completion | {"choices": choices, "tts": choices[0]["tts"]}
