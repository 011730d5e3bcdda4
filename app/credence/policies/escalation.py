"""Deciding whether an answer is good enough, or has to come from the larger model."""

from dataclasses import replace

from credence.engines.base import Chats, Json
from credence.errors import RequestError
from credence.policies.abstention import Threshold, hiding_engine_text
from credence.policies.choices import Job, Sample, draw_choices, relay_unscored
from credence.policies.events import Emit, Event, Finished
from credence.scoring import doubts
from credence.scoring.confidence import Confidence
from credence.scoring.usage import Usage

# Calibrated scores of a growing answer form a martingale. By Markov's inequality, an answer that has
# fallen to this share of the threshold ends above the threshold with at most this chance.
_HOPELESS_SHARE = 0.25


def escalation_threshold(job: Job) -> Threshold | None:
    """What an answer needs to be kept, or None where all are. Raises before any generation."""
    options, adapter = job.options, job.scorer.adapter
    if not options.escalate_below:
        return None
    if not (adapter and adapter.labelled):
        raise RequestError(
            f"Escalating needs calibrated scores, and {job.scorer.model.name} has no adapter for them.",
            param="confidence.escalate_below",
        )
    if job.choices > 1:
        raise RequestError("A reply names one model, so `escalate_below` takes no `n` over 1.", param="n")
    if options.max_error:
        raise RequestError(
            "`max_error` has no evidence for escalated answers. Use `abstain_below`, and set `max_error` to "
            "null where it is the server's default.",
            param="confidence.max_error",
        )
    return Threshold(options.escalate_below, options.uncalibrated == "pass")


async def first_answer(job: Job, threshold: Threshold) -> Sample:
    """The smaller model's answer, which is cut at a segment whose score is hopeless."""
    options = job.options
    if job.scorer.segment_fit and options.segments != "none":
        floor = max(options.stop_below or 0, _HOPELESS_SHARE * threshold.score)
        job = replace(job, options=options.model_copy(update={"stop_below": floor}))
    with hiding_engine_text(threshold):
        [sample] = await draw_choices(job)
    return sample


async def answer_without_score(
    engine: Chats, request: Json, streamed: bool, usage: Usage, emit: Emit
) -> None:
    """The answer of a model that cannot be scored, marked as such."""
    unscored = Confidence(
        score=None, calibrated=False, reason=None, method="logprob", signal="logprob", adapter=None
    ).with_score(None, doubts.HOSTED)

    async def marked(event: Event) -> None:
        await emit(replace(event, confidence=unscored) if isinstance(event, Finished) else event)

    await relay_unscored(engine, request, streamed, usage, marked)
