"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from credence.settings import EngineKind, EngineSettings, JudgeSettings
from credence.shipped import DEFAULT_MODEL


def _with_whole_hub_names(given: list[Path] | None) -> list[Path]:
    """A variable's folders are apart by colons, which also cuts hf://NAME in two."""
    whole: list[Path] = []
    for part in given or ():
        whole.append(
            Path(f"{whole.pop()}:{part}") if whole[-1:] == [Path("hf")] and part.root == "//" else part
        )
    return whole


Model = Annotated[
    str | None,
    Option(
        envvar="CREDENCE_MODEL",
        help=f"A hub name or folder. Default: what vLLM serves, the adapter's, or {DEFAULT_MODEL}.",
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
        envvar="CREDENCE_ADAPTER",
        metavar="DIR",
        help="An adapter's folder, a shipped one's name, or hf://NAME. Repeatable.",
        callback=_with_whole_hub_names,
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
    list[str] | None,
    Option(
        metavar="FILE|hf://NAME|STORE", help="Questions with their answers, or a feedback store. Repeatable."
    ),
]
Columns = Annotated[
    list[str] | None,
    Option(metavar="ROLE=NAME", help="A column of --data, as in question=Frage. Repeatable."),
]
Encoding = Annotated[str, Option(help="Of text files in --data.")]
Limit = Annotated[int | None, Option(min=1, help="Use a fixed random sample of this many questions a file.")]
MaxTokens = Annotated[
    int | None,
    Option(min=1, help="The longest answer. Default: the template's, or 256 and room for thoughts."),
]
System = Annotated[str | None, Option(help="A system prompt.")]
Concurrency = Annotated[int, Option(min=1, help="Questions in flight.")]
RunFile = Annotated[
    Path | None, Option(metavar="FILE", help="Where answers are kept, to resume from. Default: under runs/.")
]
Template = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A chat request of your traffic, as JSON: its system prompt, tools, schema and so on.",
    ),
]
Claims = Annotated[
    bool, Option("--claims", help="The answers are long, and are graded sentence by sentence.")
]
Supplied = Annotated[
    bool,
    Option(
        "--supplied",
        help="Score answers that others wrote: logged ones, or right and wrong ones made from --data.",
    ),
]
ShowOptions = Annotated[bool, Option(help="With --supplied: a question lists its options.")]
JudgeUrl = Annotated[
    str | None, Option(metavar="URL", help="An OpenAI-compatible API whose model grades the answers.")
]
JudgeModel = Annotated[str | None, Option(metavar="NAME", help="That model.")]
JudgeKey = Annotated[
    str | None, Option(envvar="CREDENCE_JUDGE_API_KEY", metavar="KEY", help="That API's key.")
]
EscalateTo = Annotated[
    str | None,
    Option(envvar="CREDENCE_ESCALATE_TO", metavar="MODEL", help="The larger model for `escalate_below`."),
]
EscalateUrl = Annotated[
    str | None,
    Option(
        envvar="CREDENCE_ESCALATE_URL",
        metavar="URL",
        help="The OpenAI-compatible API that serves it. Default: it runs in this process.",
    ),
]
EscalateKey = Annotated[
    str | None, Option(envvar="CREDENCE_ESCALATE_API_KEY", metavar="KEY", help="That API's key.")
]
DEFAULT_MAX_TOKENS = 256


def columns_of(given: list[str] | None) -> dict[str, str]:
    pairs = [option.partition("=") for option in given or ()]
    if not all(name for *_, name in pairs):
        raise typer.BadParameter("write it as ROLE=NAME", param_hint="--column")
    return {role: name for role, _, name in pairs}


def engine_of(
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


def escalation_of(model: str | None, url: str | None, api_key: str | None) -> EngineSettings | None:
    if url and not model:
        raise typer.BadParameter("it needs --escalate-to", param_hint="--escalate-url")
    return EngineSettings(model, urls=(url,) if url else (), api_key=api_key) if model else None


def judge_of(url: str | None, model: str | None, api_key: str | None) -> JudgeSettings | None:
    if bool(url) != bool(model):
        raise typer.BadParameter("it goes together with --judge-model", param_hint="--judge-url")
    return JudgeSettings(url, model, api_key) if url and model else None
