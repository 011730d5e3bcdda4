"""A chat under `escalate_below`: the first model's answer, or else the larger one's."""

from dataclasses import replace

from credence import metrics
from credence.engines.hosted import HostedModel
from credence.errors import CredenceError, RequestError
from credence.policies.abstention import Threshold, emit_choices, emit_sample, hiding_engine_text
from credence.policies.choices import Job
from credence.policies.escalation import answer_without_score, first_answer
from credence.policies.events import Emit, Event, Finished
from credence.scoring.options import ConfidenceOptions
from credence.scoring.scorer import Scorer
from credence.scoring.usage import Usage
from credence.server.escalation import LargerModel
from credence.server.schemas import ChatRequest
from credence.server.service import Call


async def answer_or_escalate(
    call: Call, body: ChatRequest, job: Job, to_keep: Threshold, to_give: Threshold | None, emit: Emit
) -> None:
    if (larger := call.service.larger) is None:
        raise RequestError(
            "`escalate_below` needs a server that was started with --escalate-to.",
            param="confidence.escalate_below",
        )
    if isinstance(larger, HostedModel):
        larger.require_support(job.request)
        if to_give and not to_give.passes_uncalibrated:
            raise RequestError(
                f"The answers of {larger.name} get no score, so `abstain_below` would withhold them all. "
                'Send `"abstain_below": null`, or `"uncalibrated": "pass"`.',
                param="confidence.abstain_below",
            )
    first = await first_answer(job, to_keep)
    if to_keep.passes(first.confidence):
        await emit_sample(0, first, to_give, emit)
        return
    call.record(Finished(0, None, None, first.confidence, origin=first.origin), is_shown=False)
    usage = call.usage.escalation = Usage()
    try:
        await _ask(larger, replace(call, usage=usage), body, job.options, to_give, emit)
    except CredenceError as error:
        metrics.ESCALATIONS.labels("failed").inc()
        # Of the base class, so that the failure is not held against the first model's replica.
        raise CredenceError(
            f"The answer was too doubtful to give, and the larger model gave none. {error}",
            code="escalation_failed",
            status=error.status if error.status in (400, 429) else 502,
        ) from None
    metrics.ESCALATIONS.labels("answered").inc()


async def _ask(
    larger: LargerModel,
    call: Call,
    body: ChatRequest,
    options: ConfidenceOptions,
    threshold: Threshold | None,
    emit: Emit,
) -> None:
    has_begun = False

    async def marked(event: Event) -> None:
        nonlocal has_begun
        has_begun = True
        if isinstance(event, Finished) and event.confidence:
            event.confidence.escalated = True
            if not event.origin:  # the route counts those that were scored
                call.service.observer.count_outcome(name, event.confidence)
        await emit(event)

    async def attempt(scorer: Scorer) -> None:
        # The other options need heads that this model's adapter may lack.
        own = ConfidenceOptions(
            segments=options.segments,
            fields=options.fields and scorer.has("field"),
            claims=options.claims and scorer.is_tapped("claim"),
        )
        await emit_choices(replace(call, scorer=scorer).job(asked, own), bool(body.stream), threshold, marked)

    asked = body.without("logit_bias", "stop_token_ids", "allowed_token_ids", "chat_template")  # one model's
    name = larger.name if isinstance(larger, HostedModel) else larger.scorer(None).model.name
    try:
        if isinstance(larger, HostedModel):
            with hiding_engine_text(threshold):
                request = asked.for_engine(name)
                await answer_without_score(larger, request, bool(body.stream), call.usage, marked)
        else:
            await larger.run(name, 1, attempt, lambda: not has_begun)
    finally:
        call.service.observer.count_tokens(name, call.usage)
