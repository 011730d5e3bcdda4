"""From a dataset to an adapter. Each head is fitted apart, so that one can be added to another adapter."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import numpy as np

from credence.adapter.calibration import Calibration
from credence.adapter.canaries import Canary, record_canaries, tokenizer_hash
from credence.adapter.feature_names import READ_FEATURES, Purpose
from credence.adapter.format import Adapter, TapFit
from credence.adapter.lora import Lora
from credence.adapter.readout import Readout
from credence.adapter.tap_head import TapHead
from credence.answers.embedder import Embedder
from credence.data.store_location import HOW_TO_DRAW
from credence.engines.base import Json
from credence.errors import CredenceError
from credence.evaluation.metrics import auroc
from credence.training.calibration import calibration_of
from credence.training.claims import ClaimParts, fit_claims
from credence.training.dataset import Dataset
from credence.training.examples import use_of
from credence.training.heads import FEWEST_FITTED_QUESTIONS, Fitted, fit_head, learning_curve
from credence.training.plan import PlannedRequest
from credence.training.readout import has_both_kinds
from credence.training.scope_tests import family_of, fit_read_scope, widened_read_scope, widened_tap_scope
from credence.training.states import TappedStates
from credence.training.tap_heads import fit_tap_tests

logger = logging.getLogger(__name__)

FEWEST_QUESTIONS = 200

# Trains a LoRA, and changes the answers' head to the one that goes with it. Also gives its held-out metrics.
Tune = Callable[[Fitted], Awaitable[tuple[Lora, Json]]]


def require_enough_questions(
    asks: list[PlannedRequest], fewest: int = FEWEST_QUESTIONS, use: str = "answers"
) -> None:
    asks = [ask for ask in asks if ask.source.use == use]
    if (count := len({ask.question.group for ask in asks})) < fewest:
        raise CredenceError(
            f"Fitting needs {fewest} distinct questions or passages, and does better with "
            f"thousands. There are {count}. With --from, {FEWEST_FITTED_QUESTIONS} adapt another adapter."
        )
    grades = [ask.question.right for ask in asks]
    if None not in grades and not has_both_kinds(np.array(grades)):
        raise too_alike(np.array(grades))


def require_random_grades(asks: list[PlannedRequest]) -> None:
    count = len({ask.question.group for ask in asks if not ask.question.is_volunteered})
    if count < FEWEST_FITTED_QUESTIONS and any(ask.question.is_volunteered for ask in asks):
        raise CredenceError(
            f"Only {count} questions have a random grade, and {FEWEST_FITTED_QUESTIONS} are needed: "
            f"volunteered ones cannot tell how often the model is right. {HOW_TO_DRAW}"
        )


def too_alike(labels: np.ndarray, labelled: bool = True) -> CredenceError:
    kind, remedy = (
        ("are right", "Check the answers, or add") if labelled else ("agree with most samples", "Add")
    )
    return CredenceError(
        f"{labels.sum()} of {len(labels)} answers {kind}, which leaves too few of one kind to fit on. "
        f"{remedy} easier or harder questions."
    )


async def assemble_adapter(
    name: str,
    dataset: Dataset,
    embedder: Embedder,
    base: Adapter | None = None,
    wanted: Sequence[Purpose] = (),
    tune: Tune | None = None,
) -> Adapter:
    """A new adapter, or `base` with the `wanted` heads adapted or added: by default, all that can be."""
    if base is None:
        require_enough_questions([rollout.ask for rollout in dataset.drawn])  # some may have been left out
    read = _read_heads(dataset, base, wanted)
    lora, of_lora = await tune(read["answer"]) if tune else (None, {})
    # The tap runs with generation, which is never under our LoRA.
    tapped = {} if lora and "cnf" in lora.tasks else _tap_heads(dataset, read, base)
    can_tap = isinstance(dataset.states, TappedStates) and not (lora and "cnf" in lora.tasks)
    claims = _claims(dataset, base, wanted, can_tap)
    if dataset.grader and (served := tapped.get("answer") or read.get("answer")) and not lora:
        served.findings |= learning_curve(dataset, served)
    for part in read.values():
        assert isinstance(part.head, Readout)
        part.head.scope_tests, found = fit_read_scope(
            part.table, part.outside, dataset.embedding, part.head.rows
        )
        if not part.outside.places and isinstance(part.adapted_from, Readout):
            part.head.scope_tests = widened_read_scope(part.adapted_from, part.table, dataset.embedding)
        part.findings |= found
    readouts = (base.readouts if base else {}) | {
        p: f.head for p, f in read.items() if isinstance(f.head, Readout)
    }
    canaries = base.canaries if base else []
    if not (base and "answer" in base.readouts):
        canaries = await record_canaries(dataset.engine, dataset.model, readouts["answer"].rows, canaries)
    own = await calibration_of(read, dataset, embedder)
    own["held_out"] |= of_lora
    tap = await _tap_fit(dataset, tapped, claims, list(read), base, canaries, embedder)
    findings: Json = {purpose: part.findings for purpose, part in read.items()}
    earlier = base.fitting.get("tap", {}) if base else {}
    findings["tap"] = {purpose: found for purpose, found in earlier.items() if purpose not in read} | {
        purpose: part.findings
        for purpose, part in (tapped | ({"claim": claims.part} if claims else {})).items()
    }
    if "supplied" in read:
        findings["supplied_prior"] = round(float(read["supplied"].table.labels.mean()), 2)
    if claims:
        findings["claim_prior"] = round(float(claims.part.table.labels.mean()), 2)
        if any(r.ask.is_own and r.ask.question.reply is not None for r in dataset.sentence_grades):
            findings["knows_writer"] = True
    fitted: list[Purpose] = [*read, "claim"] if claims else [*read]
    return Adapter(
        **_merged(base, own) | dataset.provenance(fitted, base, findings),
        name=name,
        tokenizer_hash=await tokenizer_hash(dataset.engine, dataset.model),
        canaries=canaries,
        readouts=readouts,
        tap=tap,
        lora=lora,
    )


def without_heads(adapter: Adapter, purposes: Sequence[Purpose]) -> Adapter:
    """It keeps its id, which the next adapter names as its origin."""

    def others(parts: dict[Purpose, Any]) -> dict[Purpose, Any]:
        return {purpose: part for purpose, part in parts.items() if purpose not in purposes}

    tap = adapter.tap
    if tap:
        kept = {name: getattr(tap, name) for name in TapFit.model_fields} | {"heads": others(tap.heads)}
        tap = TapFit(**kept | ({"long": None} if "claim" in purposes else {})) if kept["heads"] else None
    uses = {use_of(purpose) for purpose in purposes} - {"answers"}
    data = [each for each in adapter.data if each.use not in uses]
    changed = {"readouts": others(adapter.readouts), "head_scopes": others(adapter.head_scopes)}
    return adapter.model_copy(update=changed | {"tap": tap, "data": data, "id": adapter.id})


def _read_heads(dataset: Dataset, base: Adapter | None, wanted: Sequence[Purpose]) -> dict[Purpose, Fitted]:
    needed = wanted or (["answer"] if dataset.answers else ["supplied"] * bool(dataset.of_use("supplied")))
    fitted: dict[Purpose, Fitted] = {}
    for purpose in (purpose for purpose in wanted or READ_FEATURES if purpose != "claim"):
        table = dataset.table(purpose)
        if part := fit_head(dataset, table, False, base.readouts.get(purpose) if base else None):
            fitted[purpose] = part
        elif purpose in needed and table.places:
            raise too_alike(table.labels, dataset.grader is not None)
        elif purpose in needed:
            raise CredenceError(f"The data gives no examples for the {purpose} head.")
        elif table.places:
            logger.warning("There are too few examples for the %s head, so it is not fitted", purpose)
    return fitted


def _claims(
    dataset: Dataset, base: Adapter | None, wanted: Sequence[Purpose], can_tap: bool
) -> ClaimParts | None:
    if wanted and "claim" not in wanted:
        return None
    found = fit_claims(dataset, base.tap if base else None) if can_tap else None
    cause = (
        f"It needs {FEWEST_FITTED_QUESTIONS} requests to learn from, with right and wrong sentences."
        if can_tap
        else "It needs the tap: install `credence-tap` beside vLLM, or give --states local."
    )
    if not found and (wanted or not dataset.of_use("answers", "sca", "supplied")):
        raise CredenceError(f"The head for sentences cannot be fitted. {cause}")
    if not found and dataset.sentence_grades:
        logger.warning("The head for sentences is not fitted. %s", cause)
    return found


def _tap_heads(dataset: Dataset, read: dict[Purpose, Fitted], base: Adapter | None) -> dict[Purpose, Fitted]:
    if not (read and isinstance(dataset.states, TappedStates)):
        return {}
    requests = dataset.of_use("answers", "sca", "supplied", "scope")
    scope_tests, found = fit_tap_tests({rollout: family_of(rollout) for rollout in requests})
    fitted = {}
    for purpose, rival in read.items():
        part = fit_head(
            dataset, rival.table, True, base.tap.heads.get(purpose) if base and base.tap else None
        )
        if part and rival.adapted_from and not part.adapted_from:
            # A head that has seen only these labels may know less than the read-out that they adapted.
            rows = rival.table.rows("calibration")
            labels = rival.table.labels[rows]
            part = part if auroc(labels, part.logits[rows]) >= auroc(labels, rival.logits[rows]) else None
        if part and isinstance(part.head, TapHead):
            part.head.scope_tests = scope_tests
            if not dataset.of_use("scope") and isinstance(part.adapted_from, TapHead):
                part.head.scope_tests = widened_tap_scope(part.adapted_from, part.table)
            part.findings |= found
            fitted[purpose] = part
    return fitted


async def _tap_fit(
    dataset: Dataset,
    fitted: dict[Purpose, Fitted],
    claims: ClaimParts | None,
    changed: list[Purpose],
    base: Adapter | None,
    canaries: list[Canary],
    embedder: Embedder,
) -> TapFit | None:
    """The base's tap head goes where its read-out has changed, or it would be served in that one's place."""
    old, source = base.tap if base else None, dataset.states
    heads = {purpose: head for purpose, head in (old.heads if old else {}).items() if purpose not in changed}
    for purpose in (old.heads if old else {}).keys() - heads.keys() - fitted.keys():
        logger.warning("The tap's %s head could not be adapted, so the read takes its place", purpose)
    if not ((fitted or claims) and isinstance(source, TappedStates)):
        return TapFit(**dict(old) | {"heads": heads}) if old and heads else None
    states = np.vstack([await source.rows(c.token_ids, len(c.token_ids)) for c in canaries])[
        :, : source.width
    ]
    parts: dict[Purpose, Fitted] = {**fitted, "claim": claims.part} if claims else fitted
    for purpose, part in parts.items():
        assert isinstance(part.head, TapHead)
        weight, bias = part.head.projection
        part.head.canary_rows = (states @ weight.T + bias).astype(float).round(3).tolist()
        heads[purpose] = part.head
    own = await calibration_of(fitted, dataset, embedder)
    own["held_out"] |= claims.held_out if claims else {}
    long = claims.long if claims else old and old.long
    return TapFit(**_merged(old, own), layer=source.tap.layer, heads=heads, long=long)


def _merged(old: Calibration | None, new: Json) -> Json:
    kept = {name: getattr(old or Calibration(), name) for name in Calibration.model_fields}
    return kept | new | {"held_out": kept["held_out"] | new["held_out"]}
