"""The command line. Heavy imports wait inside the commands."""

import signal
import sys
from collections.abc import Coroutine
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from credence.errors import CredenceError
from credence.settings import (
    DEFAULT_EMBEDDING_MODEL,
    DEFAULT_VLLM_COMMAND,
    STRATEGIES,
    EngineKind,
    EngineSettings,
    LogFormat,
    ServerSettings,
    StateMethod,
)
from credence.shipped import DEFAULT_MODEL, RECIPES

app = typer.Typer(
    help="An OpenAI-compatible server that says how likely each answer is to be right.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

StrategyName = Enum("StrategyName", {name: name for name in STRATEGIES})  # type: ignore[misc]

Model = Annotated[
    str | None,
    Option(
        envvar="CREDENCE_MODEL", help=f"A hub name or folder. Default: what vLLM serves, or {DEFAULT_MODEL}."
    ),
]
Engine = Annotated[
    EngineKind | None,
    Option(envvar="CREDENCE_ENGINE", help="Run the model in this process (default), or start vLLM."),
]
EngineUrl = Annotated[
    list[str] | None,
    Option(
        envvar="CREDENCE_ENGINE_URL",
        metavar="URL",
        help="A running vLLM, such as http://127.0.0.1:8100/v1. Repeatable.",
    ),
]
EngineKey = Annotated[
    str | None, Option(envvar="CREDENCE_ENGINE_API_KEY", metavar="KEY", help="That vLLM's key.")
]
Ranks = Annotated[
    int, Option(envvar="CREDENCE_DATA_PARALLEL_SIZE", min=1, help="vLLM's own --data-parallel-size.")
]
VllmCommand = Annotated[
    str,
    Option(envvar="CREDENCE_VLLM_COMMAND", help="What `--engine vllm` runs; --host and --port are added."),
]
Adapters = Annotated[
    list[Path] | None,
    Option(
        envvar="CREDENCE_ADAPTER", metavar="DIR", help="An adapter, in place of a shipped one. Repeatable."
    ),
]
ApiKey = Annotated[
    str | None, Option(envvar="CREDENCE_API_KEY", metavar="KEY", help="The key that clients send.")
]
EmbeddingModel = Annotated[
    str,
    Option(envvar="CREDENCE_EMBEDDING_MODEL", help="The sentence-transformers model that compares answers."),
]
Data = Annotated[
    list[str] | None, Option(metavar="FILE|hf://NAME", help="Questions with their answers. Repeatable.")
]
Columns = Annotated[
    list[str] | None,
    Option(metavar="ROLE=NAME", help="A column of --data, as in question=Frage. Repeatable."),
]
Encoding = Annotated[str, Option(help="Of text files in --data.")]
Limit = Annotated[int | None, Option(min=1, help="Use a fixed random sample of this many questions a file.")]
MaxTokens = Annotated[int, Option(min=1, help="The longest answer.")]
System = Annotated[str | None, Option(help="A system prompt.")]
Concurrency = Annotated[int, Option(min=1, help="Questions in flight.")]
RunFile = Annotated[
    Path | None, Option(metavar="FILE", help="Where answers are kept, to resume from. Default: under runs/.")
]


def _served(name: str, help: str, **limits: Any) -> Any:
    """An option of `serve`, which is also a variable."""
    return Option(f"--{name}", envvar=f"CREDENCE_{name.upper().replace('-', '_')}", help=help, **limits)


@app.command()
def serve(
    model: Model = None,
    engine: Engine = None,
    engine_url: EngineUrl = None,
    engine_api_key: EngineKey = None,
    vllm_command: VllmCommand = DEFAULT_VLLM_COMMAND,
    data_parallel_size: Ranks = 1,
    engine_timeout: Annotated[
        float, _served("engine-timeout", "The longest silence of vLLM, in seconds.", min=0.001)
    ] = EngineSettings.timeout,
    wait_for_engine: Annotated[
        bool, _served("wait-for-engine", "Start, and answer 503, while no vLLM is ready.")
    ] = False,
    adapter: Adapters = None,
    host: Annotated[str, _served("host", "The address to listen on.")] = ServerSettings.host,
    port: Annotated[int, _served("port", "The port.", min=0, max=65535)] = ServerSettings.port,
    api_key: Annotated[
        list[str] | None, _served("api-key", "A key for clients. Repeatable.", metavar="KEY")
    ] = None,
    allow_no_key: Annotated[bool, _served("allow-no-key", "Listen beyond loopback without a key.")] = False,
    cors_origin: Annotated[
        list[str] | None, _served("cors-origin", "An origin whose pages may call. Repeatable.")
    ] = None,
    abstain_below: Annotated[
        float | None, _served("abstain-below", "The default of `abstain_below`.", min=0, max=1)
    ] = None,
    max_error: Annotated[
        float | None, _served("max-error", "The default of `max_error`.", min=0.001, max=0.999)
    ] = None,
    embedding_model: EmbeddingModel = DEFAULT_EMBEDDING_MODEL,
    workers: Annotated[int, _served("workers", "Gateway processes, in front of vLLM.", min=1)] = 1,
    max_in_flight: Annotated[
        int, _served("max-in-flight", "Sequences a worker takes on before it answers 429.", min=1)
    ] = ServerSettings.max_in_flight,
    drain_seconds: Annotated[
        int, _served("drain-seconds", "How long requests may go on after SIGTERM.", min=0)
    ] = ServerSettings.drain_seconds,
    metrics_port: Annotated[
        int | None, _served("metrics-port", "Move /metrics to this port.", min=1, max=65535)
    ] = None,
    log_format: Annotated[
        LogFormat, _served("log-format", "One line of text, or one JSON object, an event.")
    ] = "text",
) -> None:
    """Serve chat completions with a confidence on each."""
    from credence.commands.serve import serve

    engines = _engine(model, engine, engine_url, engine_api_key, vllm_command, data_parallel_size)
    settings = ServerSettings(
        engine=replace(engines, timeout=engine_timeout),
        adapters=tuple(adapter or ()),
        host=host,
        port=port,
        api_keys=tuple(filter(None, api_key or ())),
        allow_no_key=allow_no_key,
        cors_origins=tuple(cors_origin or ()),
        abstain_below=abstain_below,
        max_error=max_error,
        embedding_model=embedding_model,
        workers=workers,
        max_in_flight=max_in_flight,
        drain_seconds=drain_seconds,
        wait_for_engine=wait_for_engine,
        metrics_port=metrics_port,
        log_format=log_format,
    )
    _run(serve(settings), None, log_format)


@app.command()
def ask(
    question: Annotated[str, Argument()],
    system: System = None,
    model: Model = None,
    temperature: Annotated[float, Option(min=0, max=2)] = 0.0,
    max_tokens: MaxTokens = 512,
    url: Annotated[
        str | None,
        Option(envvar="CREDENCE_URL", help="A Credence server. Default: the local one, if it runs."),
    ] = None,
    port: Annotated[int, Option(envvar="CREDENCE_PORT", help="The local server's port.")] = 8000,
    api_key: ApiKey = None,
) -> None:
    """Ask one question, and print the answer and its confidence."""
    from credence.commands.ask import ask

    options = {"model": model, "temperature": temperature, "max_tokens": max_tokens}
    _run(ask(question, system, options, url or f"http://127.0.0.1:{port}/v1", api_key, may_load=not url), "")


@app.command()
def fit(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the adapter to.")],
    if_missing: Annotated[
        bool,
        Option(
            "--if-missing", help="Keep the adapter in --out, or copy a shipped one there, if there is one."
        ),
    ] = False,
    model: Model = None,
    data: Data = None,
    column: Columns = None,
    encoding: Encoding = "utf-8-sig",
    limit: Limit = None,
    samples: Annotated[
        int, Option(min=0, max=64, help="Sampled answers a question, beside the greedy one.")
    ] = 2,
    max_tokens: MaxTokens = 256,
    explained: Annotated[bool, Option("--explained", help="Ask for worked or explained answers.")] = False,
    token_budget: Annotated[
        int | None, Option(min=0, help="The most tokens for continuations of prefixes. Default: 40000.")
    ] = None,
    vote_questions: Annotated[
        int | None, Option(min=0, help="Questions that get 8 samples, to fit votes on. Default: 480.")
    ] = None,
    recipe: Annotated[Path | None, Option(metavar="FILE", help="A training mix, as in models/.")] = None,
    data_dir: Annotated[Path, Option(metavar="DIR", help="Where the recipe's files are.")] = Path(),
    engine: Engine = None,
    engine_url: EngineUrl = None,
    engine_api_key: EngineKey = None,
    vllm_command: VllmCommand = DEFAULT_VLLM_COMMAND,
    data_parallel_size: Ranks = 1,
    states: Annotated[
        StateMethod | None,
        Option(help="Take hidden states from a local forward pass, or from reads (the default with vLLM)."),
    ] = None,
    weights: Annotated[
        str | None, Option(help="The model's hub name or folder, if not where vLLM says it is.")
    ] = None,
    embedding_model: EmbeddingModel = DEFAULT_EMBEDDING_MODEL,
    concurrency: Concurrency = 24,
    run_file: RunFile = None,
) -> None:
    """Fit an adapter, so that a model's scores are calibrated."""
    from credence.commands.fit import FitPlan, fit
    from credence.fitting.files.tables import HUB
    from credence.fitting.recipe import Recipe, Source, load_recipe

    columns = _columns(column)
    places = [name if name.startswith(HUB) else str(Path(name).absolute()) for name in data or ()]

    async def planned() -> None:
        mix = Recipe() if data and not recipe else load_recipe(recipe or RECIPES / "default.toml")
        each: dict[str, object] = {
            "questions": limit,
            "samples": samples,
            "max_tokens": max_tokens,
            "explained": explained,
        }
        each |= {"columns": columns, "encoding": encoding}
        mix.sources += [Source.model_validate(each | {"data": place}) for place in places]
        if token_budget is not None:
            mix.continuations.token_budget = token_budget
        if vote_questions is not None:
            mix.votes.questions = vote_questions
        plan = FitPlan(
            mix, data_dir, states, weights, embedding_model, concurrency, run_file, out, if_missing
        )
        await fit(_engine(model, engine, engine_url, engine_api_key, vllm_command, data_parallel_size), plan)

    _run(planned(), _RESUMABLE)


@app.command("eval")
def evaluate(
    data: Annotated[list[str], Option(metavar="FILE|hf://NAME", help="Questions to measure on. Repeatable.")],
    column: Columns = None,
    encoding: Encoding = "utf-8-sig",
    model: Model = None,
    adapter: Adapters = None,
    limit: Limit = None,
    system: System = None,
    instruction: Annotated[str | None, Option(help="A line to put after each question.")] = None,
    temperature: Annotated[
        list[float] | None, Option(min=0, max=2, help="Default: 0, or 1 with --sca. Repeatable.")
    ] = None,
    max_tokens: MaxTokens = 256,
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
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of tables.")] = False,
    engine: Engine = None,
    engine_url: EngineUrl = None,
    engine_api_key: EngineKey = None,
    vllm_command: VllmCommand = DEFAULT_VLLM_COMMAND,
    data_parallel_size: Ranks = 1,
    concurrency: Concurrency = 24,
    run_file: RunFile = None,
) -> None:
    """Measure the served score, beside raw logprobs on the same answers."""
    from credence.commands.evaluate import evaluate
    from credence.evaluation.trials import TrialPlan
    from credence.fitting.files.tables import Layout

    engine_settings = _engine(model, engine, engine_url, engine_api_key, vllm_command, data_parallel_size)
    settings = ServerSettings(engine_settings, tuple(adapter or ()), port=0)
    if sca and (segments or lookahead):
        raise typer.BadParameter("it cannot go with --segments or --lookahead", param_hint="--sca")
    temperatures = sorted(set(temperature or [1.0 if sca else 0.0]))
    strategies = list(dict.fromkeys(name.value for name in segments or ())) or ["paragraph"] * bool(lookahead)
    plan = TrialPlan(
        system, instruction, temperatures, max_tokens, strategies, lookahead, ask_the_model, sca, concurrency
    )
    _run(
        evaluate(
            settings,
            data,
            Layout(_columns(column), encoding),
            limit,
            plan,
            run_file or Path("runs/eval.sqlite"),
            as_json,
        ),
        _RESUMABLE,
    )


_RESUMABLE = "Interrupted. Run the same command to resume."


def _columns(given: list[str] | None) -> dict[str, str]:
    pairs = [option.partition("=") for option in given or ()]
    if not all(name for *_, name in pairs):
        raise typer.BadParameter("write it as ROLE=NAME", param_hint="--column")
    return {role: name for role, _, name in pairs}


def _engine(
    model: str | None,
    kind: EngineKind | None,
    urls: list[str] | None,
    api_key: str | None,
    command: str,
    ranks: int,
) -> EngineSettings:
    if urls and kind == "embedded":
        raise typer.BadParameter("it cannot go with --engine embedded", param_hint="--engine-url")
    return EngineSettings(model, kind or "embedded", tuple(urls or ()), api_key, command, ranks)


def _run(
    command: Coroutine[Any, Any, None], if_stopped: str | None, log_format: LogFormat | None = None
) -> None:
    """A signal cancels the command, so that it closes what it opened. `if_stopped` makes that a failure."""
    import asyncio

    import uvloop

    from credence.logs import configure_logging

    async def main() -> None:
        task = asyncio.ensure_future(command)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, task.cancel)
        await task

    configure_logging(log_format or "text", serving=log_format is not None)
    try:
        uvloop.run(main())
    except CredenceError as error:
        sys.exit(f"Error: {error}")
    except (KeyboardInterrupt, asyncio.CancelledError):
        if if_stopped is not None:
            sys.exit(if_stopped)
