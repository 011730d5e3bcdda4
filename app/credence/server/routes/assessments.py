"""The routes that give a confidence and no answer."""

from credence.adapter.scope import temperature_of
from credence.concurrency import gather_or_cancel
from credence.engines.base import Json
from credence.errors import RequestError
from credence.policies.abstention import Procedure, passes, threshold_of, without_answers
from credence.policies.sca import aggregate
from credence.scoring.assessment import assess
from credence.scoring.comparison import chance_of_first, said_chance_of_first
from credence.scoring.options import ConfidenceOptions
from credence.server.render import Wire
from credence.server.schemas import CompareRequest, ScaRequest, ScoreRequest
from credence.server.service import Call


async def score_chat(call: Call, body: ScoreRequest) -> Json:
    model = call.scorer.model.name
    found = await assess(call.scorer, body.for_engine(model), body.confidence or ConfidenceOptions())
    call.usage.prompt_tokens = found.tokens
    return {"model": model, "confidence": found.confidence.model_dump(), "usage": call.usage.report()}


async def compare_chats(call: Call, body: CompareRequest) -> Json:
    scorer = call.scorer
    requests = body.for_engine(scorer.model.name)
    first = await said_chance_of_first(scorer, *requests) if body.method == "pairwise" else None
    a, b = await gather_or_cancel(
        assess(scorer, request, ConfidenceOptions(segments="none")) for request in requests
    )
    if first is None and a.confidence.score is not None and b.confidence.score is not None:
        first = chance_of_first(a.confidence.score, b.confidence.score)
    call.usage.prompt_tokens = a.tokens + b.tokens
    return {
        "model": scorer.model.name,
        "choice": None if first is None else "a" if first >= 0.5 else "b",
        "probability": None if first is None else round(max(first, 1 - first), 4),
        "calibrated": a.confidence.calibrated and b.confidence.calibrated,
        "method": body.method,
        "a": a.confidence.model_dump(),
        "b": b.confidence.model_dump(),
        "usage": call.usage.report(),
    }


async def score_by_sca(call: Call, body: ScaRequest) -> Json:
    job = call.job(Wire(body, call.scorer).engine_request, body.sample_options)
    if job.options.max_error:
        raise RequestError(
            "`max_error` has no evidence on this route. Use `abstain_below`, and set `max_error` to null "
            "where it is the server's default.",
            param="confidence.max_error",
        )
    least = await threshold_of(call.scorer, job.options, Procedure(temperature_of(job.request)))
    result = await aggregate(job, call.service.embedder, body.max_samples, body.tau)
    if not passes(result["confidence"], least):
        result = without_answers(result) | {"confidence": result["confidence"] | {"abstained": True}}
    return {"model": call.scorer.model.name} | result | {"usage": job.usage.report()}
