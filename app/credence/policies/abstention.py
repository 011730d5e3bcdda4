"""Withholding an answer that is too likely to be wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from credence.engines.deltas import Delta
from credence.errors import CredenceError, RequestError
from credence.policies.choices import Job, Sample, draw_choices, stream_choices
from credence.policies.events import Emit, Finished, Text
from credence.policies.max_error import Procedure, threshold_for_error
from credence.scoring.confidence import Confidence
from credence.scoring.options import ConfidenceOptions
from credence.scoring.scorer import Scorer
from credence.types import Vote

REFUSAL = "I am not confident enough in my answer to give it."


@dataclass(frozen=True)
class Threshold:
    score: float
    passes_uncalibrated: bool = False
    score_of_long: float = 0.0  # what a long answer needs as well

    def passes(self, confidence: Confidence) -> bool:
        if confidence.calibrated:
            return (confidence.score or 0) >= max(
                self.score, self.score_of_long * (confidence.basis == "claims")
            )
        # These two are known to be poor, and not merely unknown.
        return self.passes_uncalibrated and confidence.reason != "no_answer" and not confidence.stopped


async def threshold_of(scorer: Scorer, options: ConfidenceOptions, procedure: Procedure) -> Threshold | None:
    """What an answer needs to be given, or None where all are. Raises before any generation."""
    if not options.abstain_below and not options.max_error:
        return None
    if scorer.adapter is None or not scorer.adapter.labelled:
        raise RequestError(
            f"Abstaining needs calibrated scores, and {scorer.model.name} has no adapter that saw labels.",
            param="confidence",
        )
    if options.max_error and options.stop_below:
        raise RequestError("`max_error` has no evidence for answers under `stop_below`.", param="confidence")
    if options.max_error and options.stop_thinking_above is not None:
        raise RequestError("`max_error` has no evidence under `stop_thinking_above`.", param="confidence")
    bounded = await threshold_for_error(scorer, options.max_error, procedure) if options.max_error else 0
    # The bound's evidence holds no long answers, so each of those must keep the promise by its own score.
    of_long = 1 - (options.max_error or 1)
    return Threshold(max(bounded, options.abstain_below or 0), options.uncalibrated == "pass", of_long)


async def emit_choices(job: Job, streamed: bool, threshold: Threshold | None, emit: Emit) -> None:
    if streamed and not threshold:
        await stream_choices(job, emit)
        return
    with hiding_engine_text(threshold):  # text that may be withheld cannot go out before its score is known
        samples = await draw_choices(job)
    for index, sample in enumerate(samples):
        await emit_sample(index, sample, threshold, emit)


async def emit_sample(
    index: int, sample: Sample, threshold: Threshold | None, emit: Emit, vote: Vote | None = None
) -> None:
    """Emit the sample, or a refusal in its place."""
    if threshold and not threshold.passes(sample.confidence):
        sample, vote = apply_abstention(sample), vote and without_answers(vote)
    await emit(Text(index, sample.chunk, sample.delta))
    ending = sample.delta.finish_reason, sample.delta.stop_reason
    await emit(Finished(index, *ending, sample.confidence, vote, sample.origin))


def apply_abstention(sample: Sample) -> Sample:
    """A refusal. It is built anew, so no field of the answer can be rendered."""
    confidence = sample.confidence
    hidden = {
        "abstained": True,
        "segments": [],
        "thoughts": [],
        "fields": None if confidence.fields is None else {},
    }
    hidden["claims"] = None if confidence.claims is None else []
    refusal = Delta(0, finish_reason="stop", extras={"refusal": REFUSAL})
    return Sample(
        replace(sample.chunk, deltas=[], extras={}),
        refusal,
        confidence.model_copy(update=hidden),
        sample.origin,
    )


def without_answers(vote: Vote) -> Vote:
    clusters = [cluster.model_copy(update={"answer": None}) for cluster in vote.clusters]
    samples = [sample.model_copy(update={"answer": None}) for sample in vote.samples]
    return vote.model_copy(update={"clusters": clusters, "samples": samples})


@contextmanager
def hiding_engine_text(threshold: Threshold | None) -> Iterator[None]:
    """Under a threshold, errors lose the engine's own words: a parser's can quote the whole answer."""
    try:
        yield
    except CredenceError as error:
        if not (threshold and error.quotes_peer):
            raise
        message = (
            "The request is over this model's maximum context length."
            if error.code == "context_length_exceeded"
            else "The engine refused or failed the request. Its message could quote an answer that would be "
            "withheld, so it is shown only without a threshold."
        )
        raise type(error)(message, code=error.code, status=error.status) from None
