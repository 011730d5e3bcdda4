"""`credence score`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from credence.cli import options as shared
from credence.cli.running import RESUMABLE, run
from credence.settings import DEFAULT_VLLM_COMMAND, ServerSettings


def score(
    data: Annotated[str, Option(metavar="FILE|hf://NAME", help="Questions, with or without replies.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv, .xlsx, .jsonl or .json file to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file at --out.")] = False,
    column: shared.Columns = None,
    encoding: shared.Encoding = "utf-8-sig",
    model: shared.Model = None,
    adapter: shared.Adapters = None,
    system: shared.System = None,
    request_template: shared.Template = None,
    temperature: Annotated[float | None, Option(min=0, max=2, help="Default: the template's, or 0.")] = None,
    max_tokens: shared.MaxTokens = None,
    engine: shared.Engine = None,
    engine_url: shared.EngineUrl = None,
    engine_api_key: shared.EngineKey = None,
    vllm_command: shared.VllmCommand = DEFAULT_VLLM_COMMAND,
    data_parallel_size: shared.Ranks = 1,
    concurrency: shared.Concurrency = 24,
    run_file: shared.RunFile = None,
) -> None:
    """Write a file's rows back, with an answer and a score each."""
    from credence.data.files.tables import Layout
    from credence.data.template import load_template
    from credence.evaluation.client import EvalRequests
    from credence.evaluation.scored_file import ScorePlan, score_file

    engines = shared.engine_of(model, engine, engine_url, engine_api_key, vllm_command, data_parallel_size)
    if request_template and system:
        raise BadParameter("it replaces --system", param_hint="--request-template")
    layout = Layout(shared.columns_of(column), encoding, labelled=False)

    async def planned() -> None:
        template = load_template(request_template) if request_template else None
        usual = (template.temperature if template else None) or 0.0
        limit = max_tokens or (template and template.longest_answer)
        requests = EvalRequests(
            system=system,
            temperatures=[usual if temperature is None else temperature],
            max_tokens=limit or shared.DEFAULT_MAX_TOKENS,
            concurrency=concurrency,
            template=template,
        )
        plan = ScorePlan(
            data, layout, requests, out, overwrite, run_file or Path("runs/score.sqlite"), bool(limit)
        )
        await score_file(ServerSettings(engines, tuple(adapter or ()), port=0), plan)

    run(planned(), RESUMABLE)
