"""`credence eval`."""

from enum import Enum
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from credence.cli import options as shared
from credence.cli.running import RESUMABLE, run
from credence.settings import DEFAULT_VLLM_COMMAND, STRATEGIES, ServerSettings

StrategyName = Enum("StrategyName", {name: name for name in STRATEGIES})  # type: ignore[misc]


def evaluate(
    data: Annotated[
        list[str],
        Option(
            metavar="FILE|hf://NAME|STORE", help="Questions to measure on, or a feedback store. Repeatable."
        ),
    ],
    data_dir: Annotated[
        Path, Option(metavar="DIR", help="Local copies of the public sets behind `generated:` ones.")
    ] = Path(),
    column: shared.Columns = None,
    encoding: shared.Encoding = "utf-8-sig",
    model: shared.Model = None,
    adapter: shared.Adapters = None,
    against: Annotated[
        Path | None, Option(metavar="DIR", help="Another adapter, to compare on the same answers.")
    ] = None,
    escalate_to: shared.EscalateTo = None,
    escalate_url: shared.EscalateUrl = None,
    escalate_api_key: shared.EscalateKey = None,
    wanted_accuracy: Annotated[
        float | None,
        Option(min=0, max=1, help="With --escalate-to. Default: 90% of the way to the larger model's."),
    ] = None,
    limit: shared.Limit = None,
    system: shared.System = None,
    instruction: Annotated[str | None, Option(help="A line to put after each question.")] = None,
    temperature: Annotated[
        list[float] | None,
        Option(min=0, max=2, help="Default: the template's, 0, or 1 with --sca. Repeatable."),
    ] = None,
    max_tokens: shared.MaxTokens = None,
    segments: Annotated[
        list[StrategyName] | None, Option(help="Also measure the scores of such segments. Repeatable.")
    ] = None,
    lookahead: Annotated[
        int | None, Option(min=1, max=4, metavar="WIDTH", help="Measure segments with look-ahead too.")
    ] = None,
    ask_the_model: Annotated[
        bool, Option(help="Compare segment scores with asking the model, at a turn a segment.")
    ] = True,
    sca: Annotated[
        int | None,
        Option(min=1, max=64, metavar="SAMPLES", help="Measure /v1/confidence/sca in place of chat."),
    ] = None,
    request_template: shared.Template = None,
    claims: shared.Claims = False,
    supplied: shared.Supplied = False,
    show_options: shared.ShowOptions = False,
    retrieval: Annotated[
        int | None,
        Option(min=1, metavar="CHARACTERS", help="Add distracting passages, and leave some answers out."),
    ] = None,
    method: Annotated[
        Literal["cnf", "stated"], Option(help="`stated` needs a LoRA that was trained for it.")
    ] = "cnf",
    baseline_samples: Annotated[
        int, Option(min=0, max=64, help="Also measure costly baselines, with this many samples.")
    ] = 0,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page to decide from.")
    ] = None,
    judge_url: shared.JudgeUrl = None,
    judge_model: shared.JudgeModel = None,
    judge_api_key: shared.JudgeKey = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of tables.")] = False,
    engine: shared.Engine = None,
    engine_url: shared.EngineUrl = None,
    engine_api_key: shared.EngineKey = None,
    vllm_command: shared.VllmCommand = DEFAULT_VLLM_COMMAND,
    data_parallel_size: shared.Ranks = 1,
    concurrency: shared.Concurrency = 24,
    run_file: shared.RunFile = None,
) -> None:
    """Measure the served score, beside raw logprobs on the same answers."""
    from credence.data.source import Source, located
    from credence.data.template import load_template
    from credence.evaluation.client import EvalRequests
    from credence.evaluation.run import EvalPlan, evaluate

    engines = shared.engine_of(model, engine, engine_url, engine_api_key, vllm_command, data_parallel_size)
    judge = shared.judge_of(judge_url, judge_model, judge_api_key)
    if (sca or supplied) and (segments or lookahead):
        raise BadParameter("they cannot go with --segments or --lookahead", param_hint="--sca and --supplied")
    if supplied and retrieval:
        raise BadParameter("it cannot go with --retrieval", param_hint="--supplied")
    if sca and (report or supplied):
        raise BadParameter("it cannot go with --report or --supplied", param_hint="--sca")
    larger = shared.escalation_of(escalate_to, escalate_url, escalate_api_key)
    if (against or larger) and (sca or supplied or method != "cnf"):
        raise BadParameter(
            "they measure the usual score of a chat alone", param_hint="--against and --escalate-to"
        )
    if wanted_accuracy is not None and not larger:
        raise BadParameter("it needs --escalate-to", param_hint="--wanted-accuracy")
    if request_template and (system or instruction):
        raise BadParameter("it replaces --system and --instruction", param_hint="--request-template")
    strategies = list(dict.fromkeys(name.value for name in segments or ())) or ["paragraph"] * bool(lookahead)
    each = {
        "columns": shared.columns_of(column),
        "encoding": encoding,
        "questions": limit,
        "retrieval": retrieval,
    }
    each |= {
        "claims": claims,
        "supplied": supplied,
        "show_options": supplied and show_options,
        "labelled": judge is None,
        "model": model,
    }
    sources = [Source.model_validate(each | {"data": located(name)}) for name in data]

    async def planned() -> None:
        template = load_template(request_template) if request_template else None
        usual = template.temperature if template and template.temperature is not None else float(bool(sca))
        trials = EvalRequests(
            system=system,
            instruction=instruction,
            temperatures=sorted(set(temperature or [usual])),
            max_tokens=max_tokens or (template and template.longest_answer) or shared.DEFAULT_MAX_TOKENS,
            strategies=strategies,
            lookahead_width=lookahead,
            ask_the_model=ask_the_model,
            sca_samples=sca,
            concurrency=concurrency,
            template=template,
            method=method,
            supplied=supplied,
            escalates=larger is not None,
            wanted_accuracy=wanted_accuracy,
            baseline_samples=baseline_samples,
        )
        plan = EvalPlan(
            sources,
            trials,
            judge,
            run_file or Path("runs/eval.sqlite"),
            as_json,
            report,
            data_dir,
            against,
            bool(max_tokens or (template and template.longest_answer)),
        )
        await evaluate(ServerSettings(engines, tuple(adapter or ()), port=0, escalation=larger), plan)

    run(planned(), RESUMABLE)
