"""Pairing each served model with its adapter, and proving that they belong together."""

import logging
import shlex
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from credence.adapter.canaries import (
    TAP_TOLERANCE,
    TOLERANCE,
    canary_drift,
    has_same_template,
    pin_canaries,
    tapped_canaries,
    tokenizer_hash,
)
from credence.adapter.format import FILE_NAME, Adapter, TapFit, load_adapter
from credence.adapter.lora import NAME_PREFIX, Lora
from credence.engines.base import Engine, ServedModel
from credence.errors import CredenceError, RequestError, UnfitEngine
from credence.scoring.scorer import Scorer
from credence.shipped import ADAPTERS

logger = logging.getLogger(__name__)

# Why each engine's tap was last passed over, so that the log tells only of changes.
_tap_problems: WeakKeyDictionary[Engine, dict[str, str | None]] = WeakKeyDictionary()


@cache
def shipped_adapters() -> list[Adapter]:
    return [load_adapter(path) for path in sorted(ADAPTERS.glob(f"*/{FILE_NAME}"))]


async def served_models(engine: Engine, only: str | None) -> list[ServedModel]:
    models = [model for model in await engine.models() if not model.name.startswith(NAME_PREFIX)]
    chosen = [m for m in models if only in (None, m.name)] or [m for m in models if m.root == only]
    if not chosen:
        raise CredenceError(f"The engine does not serve {only}. It has: {_names(models)}. Change --model.")
    return chosen


async def verified_scorers(
    engine: Engine, only: str | None, given: list[Adapter], again: bool = False
) -> dict[str, Scorer]:
    """A scorer for each served name. Raises, with the remedy, where a score would be wrong.

    `again`: the engine has passed, and has not been away since, so its weights and its tap alone are checked.
    """
    models = await served_models(engine, only)
    if not again:
        await engine.check(models[0])
    if len(given) == len(models) == 1:
        # There is no doubt which is meant, and the checks tell whether a copy or an alias is that model.
        return {models[0].name: await _verified(engine, models[0], given[0], again)}
    for adapter in given:
        if not any(_is_for(adapter, model) for model in models):
            raise CredenceError(
                f"The adapter {adapter.id} was fitted for {adapter.base_model}, but the engine serves "
                f"{_names(models)}. Serve that model, or fit an adapter: {_fit_command(models[0])}"
            )
        if sum(other.base_model == adapter.base_model for other in given) > 1:
            raise CredenceError(f"Two adapters were given for {adapter.base_model}. Keep one.")
    candidates = given + shipped_adapters()
    scorers = {}
    for model in models:
        match = next((adapter for adapter in candidates if _is_for(adapter, model)), None)
        if match is None:
            logger.log(
                logging.DEBUG if again else logging.WARNING,
                "%s has no adapter, so its scores are not calibrated. Fit one: %s",
                model.name,
                _fit_command(model),
            )
        scorers[model.name] = (
            await _verified(engine, model, match, again)
            if match
            else Scorer(engine, model, None, None, await engine.sampling_defaults(model))
        )
    return scorers


async def _verified(engine: Engine, model: ServedModel, adapter: Adapter, again: bool) -> Scorer:
    remedy = f"Serve {adapter.base_model} as it was fitted, or fit an adapter: {_fit_command(model)}"
    if await tokenizer_hash(engine, model.name) != adapter.tokenizer_hash:
        raise CredenceError(
            f"The adapter {adapter.id} was fitted with another tokenizer than {model.name}'s. {remedy}"
        )
    rows = adapter.readouts["answer"].rows
    canaries = await pin_canaries(engine, model.name, rows, adapter.canaries)
    drift = await canary_drift(engine, model.name, rows, canaries)
    if drift > TOLERANCE:
        raise CredenceError(
            f"The canaries of the adapter {adapter.id} fail on {model.name} (off by {drift:.2f}, limit "
            f"{TOLERANCE}): its weights, quantisation or chat template differ. {remedy}"
        )
    if not await has_same_template(engine, model.name, canaries):
        raise CredenceError(
            f"{model.name} has another chat template than the adapter {adapter.id} had. {remedy}"
        )
    adapter.canaries = canaries  # so that no later check depends on the day
    if adapter.lora:
        await _verify_lora(engine, model, adapter, adapter.lora)
    tap_fit = await _verified_tap(engine, model, adapter)
    logger.log(
        logging.DEBUG if again else logging.INFO,
        "%s is scored by the adapter %s, from the %s (canaries off by %.2f)",
        model.name,
        adapter.id,
        "tap" if tap_fit else "read",
        drift,
    )
    return Scorer(engine, model, adapter, tap_fit, await engine.sampling_defaults(model))


async def _verified_tap(engine: Engine, model: ServedModel, adapter: Adapter) -> TapFit | None:
    problem = None
    try:
        await _check_tap(engine, model, adapter)
    except (UnfitEngine, RequestError) as error:
        problem = str(error)
    known = _tap_problems.setdefault(engine, {})
    if problem and problem != known.get(model.name):
        logger.warning(
            "%s is scored by reads, which cost one more request a score (1.3 to 1.4 times an answer's time "
            "on a CPU vLLM) and rank less well than the tap. %s",
            model.name,
            problem,
        )
    known[model.name] = problem
    return None if problem else adapter.tap


async def _check_tap(engine: Engine, model: ServedModel, adapter: Adapter) -> None:
    if adapter.tap is None:
        raise UnfitEngine(
            f"The adapter {adapter.id} has no heads for the tap. A fit on an engine with it makes some."
        )
    await engine.open_tap(model.name, adapter.tap.layer)
    found = await tapped_canaries(engine, model.name, adapter.tap.tap, adapter.canaries)
    expected = np.hstack([head.canary_rows for head in adapter.tap.heads.values()]).ravel()
    if found.shape != expected.shape or not np.linalg.norm(
        found - expected
    ) <= TAP_TOLERANCE * np.linalg.norm(expected):
        raise UnfitEngine("The tap's rows fail the adapter's canaries. Run `credence-tap-check` beside vLLM.")


async def _verify_lora(engine: Engine, model: ServedModel, adapter: Adapter, lora: Lora) -> None:
    """An engine can load a LoRA and apply none of it, so its reads must be nearer PEFT's than the base's."""
    await engine.require_lora(lora.name, adapter.folder / lora.name)
    for own, base in zip(lora.canaries, adapter.canaries, strict=True):
        own.token_ids = base.token_ids
    rows = adapter.readouts["answer"].rows
    drift, change = [
        await canary_drift(engine, lora.name, rows, c) for c in (lora.canaries, adapter.canaries)
    ]
    if drift > min(TOLERANCE, change):
        raise CredenceError(
            f"The engine does not apply the LoRA of {adapter.id} as it was trained: its reads are off by "
            f"{drift:.2f}, and by {change:.2f} from the base model's. Fit without --lora."
        )


def _is_for(adapter: Adapter, model: ServedModel) -> bool:
    return adapter.base_model in (model.name, model.root)


def _names(models: list[ServedModel]) -> str:
    return ", ".join(model.name for model in models)


def _fit_command(model: ServedModel) -> str:
    return (
        f"credence fit --model {shlex.quote(model.name)} --data questions.jsonl --out my-adapter "
        "(with --engine-url if vLLM runs it), then serve with --adapter my-adapter"
    )
