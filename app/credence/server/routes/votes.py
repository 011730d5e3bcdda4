"""The routes that choose one answer from many samples."""

from dataclasses import replace
from functools import partial

from credence.adapter.scope import temperature_of
from credence.concurrency import gather_or_cancel
from credence.policies.abstention import emit_sample, hiding_engine_text, threshold_of, without_answers
from credence.policies.events import Emit, VoteProgress
from credence.policies.max_error import Procedure
from credence.policies.vote import Outcome, VotePlan, hold_vote
from credence.server.schemas import EarlyStopRequest, VoteRequest
from credence.server.service import Call


async def answer_by_vote(call: Call, body: VoteRequest, emit: Emit) -> None:
    job = call.job(body, body.sample_options)
    temperature = temperature_of(job.request)
    # Greedy samples are all one answer, whose agreeing with itself says nothing.
    max_samples = body.max_samples if temperature else 1
    fit = call.scorer.calibration().votes
    is_other = fit is not None and not fit.scope.is_usual(job.request, call.scorer.sampling_defaults)
    procedure = Procedure(temperature, max_samples, is_narrowed_otherwise=is_other)
    if isinstance(body, EarlyStopRequest):
        procedure = replace(procedure, stops_early=True, threshold=body.threshold)
    threshold = await threshold_of(call.scorer, job.options, procedure)
    at_once = body.wave_size or (1 if procedure.stops_early else max_samples)
    plan = VotePlan(
        procedure.rule(fit), max_samples, at_once, procedure.opens_greedily(fit), procedure.rule(None)
    )

    async def report(index: int, so_far: Outcome) -> None:
        await emit(
            VoteProgress(
                index, so_far.chosen.chunk, without_answers(so_far.vote) if threshold else so_far.vote
            )
        )

    with hiding_engine_text(threshold):
        outcomes = await gather_or_cancel(
            hold_vote(job, plan, call.service.embedder, index, partial(report, index))
            for index in range(job.choices)
        )
    for index, outcome in enumerate(outcomes):
        await emit_sample(index, outcome.chosen, threshold, emit, outcome.vote)
