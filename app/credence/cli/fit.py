"""`credence fit`."""

from enum import Enum
from pathlib import Path
from typing import Annotated, get_args

from typer import BadParameter, Option

from credence.adapter.feature_names import Purpose
from credence.cli import options as shared
from credence.cli.running import RESUMABLE, run
from credence.settings import (
    AGREEMENT_TASKS,
    DEFAULT_EMBEDDING_MODEL,
    DEFAULT_VLLM_COMMAND,
    LoraTask,
    StateMethod,
)
from credence.shipped import usual_recipe

TaskName = Enum("TaskName", {name: name for name in get_args(LoraTask)})  # type: ignore[misc]
HeadName = Enum("HeadName", {name: name for name in get_args(Purpose)})  # type: ignore[misc]


def fit(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the adapter to.")],
    if_missing: Annotated[
        bool,
        Option(
            "--if-missing", help="Keep the adapter in --out, or copy a shipped one there, if there is one."
        ),
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the adapter in --out.")] = False,
    model: shared.Model = None,
    data: shared.Data = None,
    column: shared.Columns = None,
    encoding: shared.Encoding = "utf-8-sig",
    limit: shared.Limit = None,
    request_template: shared.Template = None,
    no_labels: Annotated[
        bool, Option("--no-labels", help="Fit bare questions, on agreement between samples. Not calibrated.")
    ] = False,
    start_from: Annotated[
        Path | None,
        Option("--from", metavar="DIR", help="Adapt this adapter, or a shipped one by name, to --data."),
    ] = None,
    head: Annotated[
        list[HeadName] | None,
        Option(help="With --from: add or adapt this head, and keep the others. Repeatable."),
    ] = None,
    anew: Annotated[
        bool, Option("--anew", help="With --head: fit it from nothing, and do not adapt it.")
    ] = False,
    claims: shared.Claims = False,
    supplied: shared.Supplied = False,
    show_options: shared.ShowOptions = False,
    judge_url: shared.JudgeUrl = None,
    judge_model: shared.JudgeModel = None,
    judge_api_key: shared.JudgeKey = None,
    lora: Annotated[bool, Option("--lora", help="Also train a LoRA, under which answers are read.")] = False,
    lora_task: Annotated[
        list[TaskName] | None, Option(help="What the LoRA learns. Default: cnf. Repeatable.")
    ] = None,
    lora_epochs: Annotated[int, Option(min=1)] = 1,
    samples: Annotated[
        int | None,
        Option(
            min=0,
            max=64,
            help="Samples a question, beside the greedy answer. Default: 2, or 10 for agreement.",
        ),
    ] = None,
    max_tokens: shared.MaxTokens = None,
    explained: Annotated[bool, Option("--explained", help="Ask for worked or explained answers.")] = False,
    token_budget: Annotated[
        int | None,
        Option(
            min=0, help="The most tokens for continuations of prefixes. Default: 20 a question, up to 40000."
        ),
    ] = None,
    vote_questions: Annotated[
        int | None,
        Option(
            min=0,
            help="Questions that get 8 or 16 samples, to fit votes on. Default: a fifth, from 140 to 480.",
        ),
    ] = None,
    out_of_scope: Annotated[
        int | None,
        Option(
            min=0,
            max=2000,
            help="Poems and the like, for the scope test. Default: 400, or 0 to adapt to a store.",
        ),
    ] = None,
    recipe: Annotated[Path | None, Option(metavar="FILE", help="A training mix, as in models/.")] = None,
    data_dir: Annotated[Path, Option(metavar="DIR", help="Where the recipe's files are.")] = Path(),
    engine: shared.Engine = None,
    engine_url: shared.EngineUrl = None,
    engine_api_key: shared.EngineKey = None,
    vllm_command: shared.VllmCommand = DEFAULT_VLLM_COMMAND,
    data_parallel_size: shared.Ranks = 1,
    states: Annotated[
        StateMethod | None,
        Option(help="Without the tap: take states from a local copy of the model, or from reads (default)."),
    ] = None,
    tap_layer: Annotated[
        int | None, Option(min=1, help="The block to tap. Default: the engine's usual one.")
    ] = None,
    weights: Annotated[
        str | None, Option(help="The model's hub name or folder, if not where vLLM says it is.")
    ] = None,
    embedding_model: shared.EmbeddingModel = DEFAULT_EMBEDDING_MODEL,
    concurrency: shared.Concurrency = 24,
    run_file: shared.RunFile = None,
) -> None:
    """Fit an adapter, so that a model's scores are calibrated."""
    from credence.data.source import Source, located
    from credence.data.store_location import is_store
    from credence.data.template import load_template
    from credence.training.consistency import SAMPLES
    from credence.training.recipe import Recipe, load_recipe
    from credence.training.run import FitPlan, fit

    engines = shared.engine_of(model, engine, engine_url, engine_api_key, vllm_command, data_parallel_size)
    judge = shared.judge_of(judge_url, judge_model, judge_api_key)
    tasks = list(dict.fromkeys(task.value for task in lora_task or ())) or ["cnf"] * lora
    if no_labels and judge:
        raise BadParameter("a judge gives labels, also to bare questions", param_hint="--no-labels")
    if (supplied or start_from) and not (data or recipe):
        raise BadParameter("--supplied and --from need it", param_hint="--data")
    if head and not start_from:
        raise BadParameter("it changes an adapter, so give --from", param_hint="--head")
    heads = list(dict.fromkeys(name.value for name in head or ()))
    if anew and not heads:
        raise BadParameter("it needs --head", param_hint="--anew")
    if supplied and not (start_from or recipe):
        raise BadParameter(
            "it adds to an adapter or a recipe, so give --from or --recipe", param_hint="--supplied"
        )
    own = {"columns": shared.columns_of(column), "encoding": encoding, "questions": limit}
    own |= {
        "explained": explained,
        "claims": claims,
        "supplied": supplied,
        "show_options": show_options,
        "labelled": judge is None,
    }

    async def planned() -> None:
        template = load_template(request_template) if request_template else None
        mix = Recipe() if data and not recipe else load_recipe(recipe or usual_recipe(model))
        mix.sources += [Source.model_validate(own | {"data": located(name)}) for name in data or ()]
        if no_labels:
            mix.drop_labels()
        mix.ask_as(
            max_tokens or (template.longest_answer if template else None),
            template.temperature if template else None,
            SAMPLES if samples is None and (no_labels or AGREEMENT_TASKS & set(tasks)) else samples,
        )
        if token_budget is not None:
            mix.continuations.token_budget = token_budget
        adapts = start_from and not (anew and "answer" in heads)
        if vote_questions is not None or adapts or no_labels:
            mix.votes.questions = vote_questions or 0
        if out_of_scope is not None or (start_from and any(map(is_store, data or ()))):
            mix.out_of_scope.requests = out_of_scope or 0
        plan = FitPlan(
            recipe=mix,
            data_dir=data_dir,
            template=template,
            judge=judge,
            start_from=start_from,
            lora_tasks=tasks,
            lora_epochs=lora_epochs,
            states=states,
            weights=weights,
            embedding_model=embedding_model,
            concurrency=concurrency,
            run_file=run_file,
            out=out,
            if_missing=if_missing,
            overwrite=overwrite,
            heads=heads,
            tap_layer=tap_layer,
            anew=anew,
        )
        await fit(engines, plan)

    run(planned(), RESUMABLE)
