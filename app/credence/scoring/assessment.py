"""Scoring a chat without generating: its bare question, or the answer that it ends with."""

from dataclasses import dataclass, replace

from credence.adapter.claims import under_prior
from credence.adapter.scope import is_text_only
from credence.concurrency import gather_or_cancel, map_bounded
from credence.engines.base import Engine, Json, ServedModel, Tap, message_text
from credence.engines.deltas import Delta
from credence.errors import RequestError
from credence.scoring import doubts
from credence.scoring.claims import ClaimScorer
from credence.scoring.confidence import Confidence, Segment
from credence.scoring.generation import Generation, Position
from credence.scoring.options import ConfidenceOptions
from credence.scoring.positions import positions_in
from credence.scoring.requirements import require_claims
from credence.scoring.scorer import READS_IN_FLIGHT, Scorer

_STAND_IN = "Answer"


@dataclass(frozen=True)
class Assessment:
    confidence: Confidence
    tokens: int


async def assess(scorer: Scorer, request: Json, options: ConfidenceOptions) -> Assessment:
    engine, model = scorer.engine, scorer.model
    *question, last = request["messages"]
    _require_support(scorer, last, options)
    if not is_text_only(request) or last.get("tool_calls"):
        return Assessment(scorer.confidence(None, doubts.NOT_TEXT), 0)
    if last["role"] != "assistant":
        prompt_ids = await engine.tokenize(model.name, request["messages"], request)
        require_room(model, len(prompt_ids))
        delta = Delta(0)
        if scorer.is_tapped("question"):
            delta = await engine.replay(
                model.name, prompt_ids, len(prompt_ids), request.get("cache_salt"), scorer.tap
            )
        prompt = Generation.replayed(prompt_ids, "", delta)
        return Assessment(await scorer.score_question(scorer.resolved(request), prompt), len(prompt_ids))
    # Nothing was sampled, so the temperature has no bearing.
    asked = request | {"messages": question, "temperature": 0}
    answer = await supplied_answer(engine, model, asked, message_text(last), scorer.tap)
    claims = scorer.claim_scorer(asked, answer.prompt_ids, answer.rows)
    confidence = await scorer.score_supplied(
        asked, answer, claims and claims.read(answer).under(options.prior)
    )
    confidence = _with_prior(scorer, confidence, options.prior)
    if options.claims:
        confidence.claims = claims.agreeing_with(confidence, answer) if claims else []
    if answer.token_ids:
        confidence.segments = await _segments(scorer, asked, answer, options, confidence, claims)
    return Assessment(confidence, len(answer.prompt_ids) + len(answer.token_ids))


async def supplied_answer(
    engine: Engine, model: ServedModel, request: Json, text: str, tap: Tap | None
) -> Generation:
    """`text` as if the model had written it in reply to `request`."""
    turn = [*request["messages"], {"role": "assistant", "content": _STAND_IN}]
    going_on = request | {"continue_final_message": True, "add_generation_prompt": False}
    opened, stand_in, token_ids = await gather_or_cancel(
        engine.tokenize(model.name, source, going_on) for source in (turn, _STAND_IN, text.rstrip())
    )
    # An assistant's turn can open otherwise than a prompt ends, as gpt-oss's does with its channel.
    prompt_ids = opened[: -len(stand_in)]
    if prompt_ids + stand_in != opened:  # its first token has merged with the template's last
        prompt_ids = await engine.tokenize(model.name, request["messages"], request)
    require_room(model, len(prompt_ids) + len(token_ids))
    delta = Delta(0)
    if token_ids:
        delta = await engine.replay(
            model.name, prompt_ids + token_ids, len(prompt_ids), request.get("cache_salt"), tap
        )
    return Generation.replayed(prompt_ids, text, delta)


async def scored_again(scorer: Scorer, request: Json, answer: Generation) -> Confidence:
    """The score that an earlier answer of this model would get from `scorer` now."""
    rows = None
    if scorer.tap and answer.token_ids:
        answer = answer.readable_in(scorer.model.context_length)
        delta = await scorer.engine.replay(
            scorer.model.name, answer.all_ids, len(answer.prompt_ids), tap=scorer.tap
        )
        rows = Generation.replayed(answer.prompt_ids, answer.text, delta).rows
    # A served answer that meets its token limit has no state after its last token.
    served = None if rows is None else rows[: len(answer.token_ids) + (not answer.truncated)]
    return await scorer.score(scorer.resolved(request), replace(answer, rows=served))


def require_room(model: ServedModel, tokens: int) -> None:
    if tokens >= model.context_length:
        raise RequestError(
            f"This model's maximum context length is {model.context_length} tokens, but the messages "
            f"have {tokens}, and a read needs one more.",
            param="messages",
            code="context_length_exceeded",
        )


def _require_support(scorer: Scorer, last: Json, options: ConfidenceOptions) -> None:
    for name in ("claims", "prior"):
        if getattr(options, name) and last["role"] != "assistant":
            raise RequestError(
                f"`{name}` is about an answer, so the last message must be the assistant's.",
                param=f"confidence.{name}",
            )
    if options.claims:
        require_claims(scorer)


def _with_prior(scorer: Scorer, confidence: Confidence, wanted: float | None) -> Confidence:
    """That of a long answer is in its sentences' scores already."""
    adapter, score, is_long = scorer.adapter, confidence.score, confidence.basis == "claims"
    fitted = adapter and (adapter.claim_prior if is_long else adapter.supplied_prior)
    if not (fitted and score) or confidence.signal == "logprob":
        return confidence
    prior = wanted or fitted
    return confidence.model_copy(
        update={"prior": prior, "score": score if is_long else under_prior(score, fitted, prior)}
    )


async def _segments(
    scorer: Scorer,
    request: Json,
    answer: Generation,
    options: ConfidenceOptions,
    whole: Confidence,
    claims: ClaimScorer | None,
) -> list[Segment]:
    """The head for prefixes was fitted on the model's own text, so only the last is calibrated."""
    if (strategy := options.segments) == "none":
        return []

    async def score(position: Position) -> tuple[int, float | None, bool]:
        return (
            position.end,
            (await scorer.score_prefix(request, answer.up_to(position), strategy, claims)).score,
            False,
        )

    positions = positions_in(answer, strategy, scorer.surprisal_threshold)
    scored = await map_bounded(score, positions, READS_IN_FLIGHT)
    scored.append((len(answer.text), whole.score, whole.calibrated))
    return [
        Segment(
            index=index, start=scored[index - 1][0] if index else 0, end=end, score=score, calibrated=backed
        )
        for index, (end, score, backed) in enumerate(scored)
    ]
