"""The routes that give a confidence and no answer."""

from credence.api.schemas import ScaRequest, ScoreRequest
from credence.api.service import Call
from credence.api.wire import Wire
from credence.engines.base import Json
from credence.errors import RequestError
from credence.sampling.abstention import Procedure, least_score, passes, without_answers
from credence.sampling.sca import aggregate
from credence.scoring.scope import is_text_only, temperature_of


async def score_question(call: Call, body: ScoreRequest) -> Json:
    scorer, usage = call.scorer, call.usage
    request = body.for_engine(scorer.model.name)
    if is_text_only(request):
        prompt_ids = await scorer.engine.tokenize(scorer.model.name, request["messages"])
        usage.prompt_tokens = len(prompt_ids)
        confidence = await scorer.score_question(request, prompt_ids)
    else:
        confidence = scorer.confidence(None, "out_of_scope")
    return {"model": scorer.model.name, "confidence": confidence.model_dump(), "usage": usage.report()}


async def score_by_sca(call: Call, body: ScaRequest) -> Json:
    job = call.job(Wire(body, call.scorer).engine_request, body.sample_options)
    if job.options.max_error:
        raise RequestError(
            "`max_error` has no evidence on this route. Use `abstain_below`, and set `max_error` to null "
            "where it is the server's default.",
            param="confidence.max_error",
        )
    least = await least_score(call.scorer, job.options, Procedure(temperature_of(job.request)))
    result = await aggregate(job, call.service.embedder, body.max_samples, body.tau)
    if not passes(result["confidence"], least):
        result = without_answers(result) | {"confidence": result["confidence"] | {"abstained": True}}
    return {"model": call.scorer.model.name} | result | {"usage": job.usage.report()}
