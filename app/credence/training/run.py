"""`credence fit`: questions in, an adapter folder out."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from credence.adapter.feature_names import Purpose
from credence.adapter.format import FILE_NAME, Adapter, load_adapter, save_adapter
from credence.adapter.scope import wants_json
from credence.answers.embedder import Embedder
from credence.answers.judge import open_grader
from credence.data.run_store import RunStore
from credence.data.template import RequestTemplate
from credence.data.thinking import room_for_thoughts
from credence.engines.base import ServedModel
from credence.engines.selection import open_engines
from credence.errors import CredenceError
from credence.files import exclusive, write_atomically
from credence.scoring.matching import served_models, shipped_adapters, verified_scorers
from credence.settings import AGREEMENT_TASKS, EngineSettings, JudgeSettings, LoraTask, StateMethod
from credence.shipped import DEFAULT_MODEL, RECIPES
from credence.training.assembly import (
    assemble_adapter,
    require_enough_questions,
    require_random_grades,
    without_heads,
)
from credence.training.card import model_card, verdict
from credence.training.collection import DatasetBuilder, open_states
from credence.training.consistency import FEWEST_SAMPLES
from credence.training.examples import use_of
from credence.training.heads import FEWEST_FITTED_QUESTIONS
from credence.training.output_embedding import load_output_embedding
from credence.training.plan import PlannedRequest, plan_requests, with_votes
from credence.training.recipe import Recipe, load_recipe

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitPlan:
    recipe: Recipe
    data_dir: Path
    template: RequestTemplate | None
    judge: JudgeSettings | None
    start_from: Path | None
    lora_tasks: Sequence[LoraTask]
    lora_epochs: int
    states: StateMethod | None
    weights: str | None
    embedding_model: str
    concurrency: int
    run_file: Path | None
    out: Path
    if_missing: bool
    overwrite: bool = False
    heads: Sequence[Purpose] = ()  # with `start_from`: those alone are fitted
    tap_layer: int | None = None
    anew: bool = False  # those heads are not adapted from the old ones


async def fit(settings: EngineSettings, plan: FitPlan) -> None:
    recipe, base = plan.recipe, load_adapter(plan.start_from) if plan.start_from else None
    settings = replace(
        settings,
        model=settings.model or recipe.model or (base.base_model if base and not settings.urls else None),
    )
    if plan.if_missing and _has_adapter(plan.out, settings):
        logger.info("%s holds an adapter, so none is fitted", plan.out)
        return
    if settings.model or not settings.urls:  # what a running engine serves is not known yet
        recipe.for_model(settings.model or DEFAULT_MODEL)
    for source in recipe.sources:  # on answers that it was fitted on, the base would look better than it is
        source.served_after = base.served_until if base else 0
    asks = plan_requests(recipe, plan.data_dir, plan.template)
    if _lacks_contrast(asks, without_heads(base, plan.heads) if base and plan.anew else base):
        lent = [ask.question.context for ask in asks if ask.question.context]
        asks += plan_requests(load_recipe(RECIPES / "contrast.toml"), plan.data_dir, plan.template, lent)
    if plan.heads:
        idle = {"supplied", "claims"} - set(map(use_of, plan.heads))
        asks = [ask for ask in asks if ask.source.use not in idle]
    if base and base.labelled and not plan.anew and (not plan.heads or "answer" in plan.heads):
        asks = _without_fitted(asks, base)
    _check_plan(plan, asks, base)
    recipe.size_to(sum(ask.source.use == "answers" for ask in asks))
    _prepare_folder(plan.out)
    async with AsyncExitStack() as stack:
        stack.enter_context(
            exclusive(plan.out, f"Another fit is writing to {plan.out}. Choose another --out.")
        )
        if (plan.out / FILE_NAME).exists() and not plan.overwrite:
            raise CredenceError(f"{plan.out} holds an adapter. Choose another --out, or give --overwrite.")
        engine, *others = await stack.enter_async_context(open_engines(settings))
        model = (await served_models(engine, settings.model))[0]
        await (verified_scorers(engine, model.name, [base]) if base else engine.check(model))
        if not plan.template or plan.template.temperature is None:
            recipe.cover_default((await engine.sampling_defaults(model))["temperature"])
        if not recipe.max_tokens and any(ask.question.reply is None for ask in asks):
            room = await room_for_thoughts(engine, model, plan.template.settings if plan.template else {})
            for source in {id(ask.source): ask.source for ask in asks}.values():
                source.max_tokens += room
        if model.parent and (plan.lora_tasks or plan.states == "local"):
            raise CredenceError(
                f"{model.name} is a LoRA itself, so it takes neither --lora nor --states local."
            )
        weights, slug = plan.weights or model.parent or model.root, _slug(model)
        embedding = load_output_embedding(weights)
        tuner = None
        if plan.lora_tasks:
            from credence.training.lora.tuner import Tuner  # PEFT takes seconds to import

            tuner = Tuner(weights)  # now, so that a model that cannot be trained is refused before it answers
        needed = [row for readout in base.readouts.values() for row in readout.rows] if base else []
        layer = base.tap.layer if base and base.tap else plan.tap_layer
        states = await stack.enter_async_context(
            open_states(plan.states, layer, engine, model.name, weights, embedding, needed)
        )
        run_file = plan.run_file or Path("runs") / f"{slug}.sqlite"
        store = stack.enter_context(closing(RunStore(run_file)))
        grader = await stack.enter_async_context(open_grader(plan.judge, store))
        logger.info("Answers are kept in %s, so this command can resume", run_file)
        embedder = Embedder(plan.embedding_model)
        builder = DatasetBuilder(engine, model, embedding, states, grader, store, embedder, plan.concurrency)
        dataset = await builder.build(with_votes(asks, recipe.votes), recipe.continuations, others)
        name = recipe.name if recipe.name and recipe.model in (model.name, model.root) else slug
        trainer = None
        if tuner:
            from credence.training.lora.training import Trainer

            trainer = Trainer(tuner, dataset, embedder, plan.lora_tasks, plan.lora_epochs, plan.out)
        base = without_heads(base, plan.heads) if base and plan.anew else base
        adapter = await assemble_adapter(name, dataset, embedder, base, plan.heads, trainer)
        print(_write(adapter, plan.out))
    logger.info("Serve it with: credence serve --model %s --adapter %s", model.name, plan.out)
    print(verdict(adapter))


def _without_fitted(asks: list[PlannedRequest], base: Adapter) -> list[PlannedRequest]:
    """The base is too sure of what it learnt from, and no cross-validation of a correction would show it."""
    seen = set(base.seen_questions.split())
    kept = [
        ask
        for ask in asks
        if ask.source.use != "answers" or ask.question.served or ask.question.fingerprint not in seen
    ]
    if len(kept) < len(asks):
        logger.warning(
            "%d questions are left out, since %s was fitted on them. To use all, fit without --from",
            *(len(asks) - len(kept), base.id),
        )
    return kept


def _lacks_contrast(asks: list[PlannedRequest], base: Adapter | None) -> bool:
    """Whether a new head for sentences would see no short request, to tell requests for long answers from."""
    uses = {ask.source.use for ask in asks}
    is_new = base is not None and not (base.tap and "claim" in base.tap.heads)
    return is_new and "claims" in uses and uses.isdisjoint({"answers", "contrast"})


def _check_plan(plan: FitPlan, asks: list[PlannedRequest], base: Adapter | None) -> None:
    unlabelled = not plan.judge and not all(ask.source.labelled for ask in asks)
    answered = [ask for ask in asks if ask.source.use == "answers"]
    if base and (unlabelled or plan.lora_tasks or base.lora):
        raise CredenceError("--from needs labels, and goes with no LoRA.")
    if base and not answered and not base.labelled:
        raise CredenceError(f"{base.id} saw no labels, so it cannot be adapted to supplied answers.")
    if base and base.tap and plan.tap_layer not in (None, base.tap.layer):
        raise CredenceError(f"{base.id} taps layer {base.tap.layer}, and --from keeps that.")
    if base:
        uses = {ask.source.use for ask in asks}
        use = next((use for use in ("answers", "supplied", "claims") if use in uses), "answers")
        require_enough_questions(asks, FEWEST_FITTED_QUESTIONS, use)
    elif not answered and any(ask.source.use == "claims" for ask in asks):
        raise CredenceError(
            "Long answers add a head to an adapter, so give --from, or --recipe beside --data."
        )
    else:
        require_enough_questions(asks)
    require_random_grades(answered)
    if any(ask.question.is_logged and wants_json(ask.settings) for ask in answered):
        raise CredenceError(
            "Logged replies cannot be fitted under a schema or tools, since their logprobs would differ from "
            "served ones. Give the questions with their right answers."
        )
    needs_agreement = unlabelled or AGREEMENT_TASKS & set(plan.lora_tasks)
    if needs_agreement and not all(
        ask.is_sampled and ask.source.samples >= FEWEST_SAMPLES for ask in answered
    ):
        raise CredenceError(
            f"--no-labels and the tasks `stated` and `pairwise` learn from agreement, which needs "
            f"{FEWEST_SAMPLES} samples or more of each question, and no logged replies."
        )


def _slug(model: ServedModel) -> str:
    return re.sub(r"[^\w.]+", "-", Path(model.name).name).lower()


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
    write_atomically(out / "README.md", card)
    return card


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
