"""`credence fit`: questions in, an adapter folder out."""

import logging
import os
import re
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from credence.engines.base import Engine, LocalModel
from credence.engines.selection import open_embedded, open_engine
from credence.errors import CredenceError
from credence.fitting.asks import plan_asks
from credence.fitting.assembly import Harvest, assemble_adapter, require_enough_questions
from credence.fitting.card import model_card
from credence.fitting.recipe import Recipe
from credence.fitting.rollouts import Collector, require_same_model
from credence.fitting.run_store import RunStore
from credence.fitting.states import LocalStates, RecoveredStates, StateSource, check_states
from credence.fitting.tree import grow_trees
from credence.sampling.embedder import Embedder
from credence.scoring.adapter import FILE_NAME, Adapter, save_adapter
from credence.scoring.matching import served_models, shipped_adapters
from credence.settings import EngineSettings, StateMethod
from credence.shipped import DEFAULT_MODEL

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitPlan:
    recipe: Recipe
    data_dir: Path
    states: StateMethod | None
    weights: str | None
    embedding_model: str
    concurrency: int
    run_file: Path | None
    out: Path
    if_missing: bool


async def fit(settings: EngineSettings, plan: FitPlan) -> None:
    recipe = plan.recipe
    settings = replace(settings, model=settings.model or recipe.model)
    if plan.if_missing and _has_adapter(plan.out, settings):
        logger.info("%s holds an adapter, so none is fitted", plan.out)
        return
    asks = plan_asks(recipe, plan.data_dir)
    require_enough_questions(asks)
    _prepare_folder(plan.out)

    from credence.fitting.output_embedding import load_output_embedding  # slow, so after the checks

    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(open_engine(settings))
        model = (await served_models(engine, settings.model))[0]
        await engine.check(model)
        weights = plan.weights or model.root
        embedding = load_output_embedding(weights)
        states = _state_source(plan.states, engine, model.name, weights, embedding.rows, stack)
        await check_states(states, engine, model.name, embedding.rows)
        slug = re.sub(r"[^\w.]+", "-", Path(model.name).name).lower()
        run_file = plan.run_file or Path("runs") / f"{slug}.sqlite"
        store = stack.enter_context(closing(RunStore(run_file)))
        await require_same_model(engine, model.name, store)
        logger.info("Answers are kept in %s, so this command can resume", run_file)
        collector, embedder = Collector(engine, model, states, store), Embedder(plan.embedding_model)
        rollouts = await collector.collect(asks, plan.concurrency)
        trees = await grow_trees(rollouts, collector, embedder, recipe.continuations)
        harvest = Harvest(model.name, rollouts, trees, collector.surprisal_threshold)
        name = recipe.name if recipe.name and recipe.model in (model.name, model.root) else slug
        adapter = await assemble_adapter(name, engine, embedding, states, embedder, harvest)
    print(_write(adapter, plan.out))
    logger.info("Serve it with: credence serve --model %s --adapter %s", model.name, plan.out)


def _has_adapter(out: Path, settings: EngineSettings) -> bool:
    if (out / FILE_NAME).exists():
        return True
    model = settings.model or (None if settings.urls else DEFAULT_MODEL)
    shipped = next((adapter for adapter in shipped_adapters() if adapter.base_model == model), None)
    if shipped:
        _prepare_folder(out)
        _write(shipped, out)
    return shipped is not None


def _write(adapter: Adapter, out: Path) -> str:
    """Gives its card."""
    save_adapter(adapter, out)
    card = model_card(adapter)
    (out / "README.md").write_text(card, encoding="utf-8")
    return card


def _state_source(
    method: StateMethod | None,
    engine: Engine,
    model: str,
    weights: str,
    embedding: np.ndarray,
    stack: AsyncExitStack,
) -> StateSource:
    if isinstance(engine, LocalModel) and method != "http":
        return LocalStates(engine, embedding)
    if method == "local":
        return LocalStates(stack.enter_context(open_embedded(weights)), embedding)
    return RecoveredStates(engine, model, embedding)


def _prepare_folder(out: Path) -> None:
    """Fail now, and not after hours of generation."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CredenceError(f"Cannot create the folder {out}: {error.strerror}.") from None
    if not os.access(out, os.W_OK):
        raise CredenceError(f"Cannot write to {out}.")
    if (out / "README.md").exists() and not (out / FILE_NAME).exists():
        raise CredenceError(f"The adapter's card would replace {out / 'README.md'}. Choose another --out.")
