"""The routes that give a confidence and no answer."""

from credence.adapter.scope import temperature_of
from credence.concurrency import gather_or_cancel
from credence.engines.base import Json
from credence.errors import RequestError
from credence.policies.abstention import hiding_engine_text, threshold_of
from credence.policies.max_error import Procedure
from credence.policies.sca import aggregate
from credence.scoring.assessment import assess
from credence.scoring.comparison import chance_of_first, said_chance_of_first
from credence.scoring.options import ConfidenceOptions
from credence.server.schemas import CompareRequest, ScaRequest, ScoreRequest
from credence.server.service import Call
from credence.types import Comparison


async def score_chat(call: Call, body: ScoreRequest) -> Json:
    model = call.scorer.model.name
    found = await assess(call.scorer, body.for_engine(model), body.confidence or ConfidenceOptions())
    call.usage.prompt_tokens = found.tokens
    call.count(found.confidence)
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
    sides = (a.confidence, b.confidence)
    found = (
        scorer.doubt_of("pairwise", c, scorer.adapter) if body.method == "pairwise" else c.doubt
        for c in sides
    )
    doubt = next(filter(None, found), None)
    comparison = Comparison(
        choice=None if first is None else "a" if first >= 0.5 else "b",
        probability=None if first is None else round(max(first, 1 - first), 4),
        calibrated=doubt is None,
        reason=doubt and doubt.reason,
        detail=doubt and doubt.detail,
        method=body.method,
        a=a.confidence,
        b=b.confidence,
    )
    return {"model": scorer.model.name} | comparison.model_dump() | {"usage": call.usage.report()}


async def score_by_sca(call: Call, body: ScaRequest) -> Json:
    job = call.job(body, body.sample_options)
    if job.options.max_error:
        raise RequestError(
            "`max_error` has no evidence on this route. Use `abstain_below`, and set `max_error` to null "
            "where it is the server's default.",
            param="confidence.max_error",
        )
    threshold = await threshold_of(call.scorer, job.options, Procedure(temperature_of(job.request)))
    with hiding_engine_text(threshold):
        found = await aggregate(job, call.service.embedder, body.max_samples, body.tau)
    withheld = found.confidence.abstained = threshold is not None and not threshold.passes(found.confidence)
    call.count(found.confidence)
    return {
        "model": call.scorer.model.name,
        "confidence": found.confidence.model_dump(),
        "mass": found.mass,
        "clusters": [
            {"answer": None if withheld else a, "count": n, "mass": m} for a, n, m in found.clusters
        ],
        "baselines": found.baselines,
        "usage": job.usage.report(),
    }
