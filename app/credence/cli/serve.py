"""`credence serve`."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Option

from credence.cli import options as shared
from credence.cli.running import run
from credence.settings import (
    DEFAULT_EMBEDDING_MODEL,
    DEFAULT_VLLM_COMMAND,
    EngineSettings,
    LogFormat,
    ServerSettings,
    Uncalibrated,
)


def _served(name: str, help: str, **limits: Any) -> Any:
    """An option of `serve`, which is also a variable."""
    return Option(f"--{name}", envvar=f"CREDENCE_{name.upper().replace('-', '_')}", help=help, **limits)


def serve(
    model: shared.Model = None,
    engine: shared.Engine = None,
    engine_url: shared.EngineUrl = None,
    engine_api_key: shared.EngineKey = None,
    vllm_command: shared.VllmCommand = DEFAULT_VLLM_COMMAND,
    data_parallel_size: shared.Ranks = 1,
    engine_timeout: Annotated[
        float, _served("engine-timeout", "The longest silence of vLLM, in seconds.", min=0.001)
    ] = EngineSettings.timeout,
    engine_slots: Annotated[
        int | None,
        _served("engine-slots", "vLLM's --max-num-seqs, so that some are kept free for reads.", min=2),
    ] = None,
    wait_for_engine: Annotated[
        bool, _served("wait-for-engine", "Start, and answer 503, while no vLLM is ready.")
    ] = False,
    adapter: shared.Adapters = None,
    wait_for_adapter: Annotated[
        bool,
        _served(
            "wait-for-adapter", "Serve while --adapter is being fitted, and take it up once it is there."
        ),
    ] = False,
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
    uncalibrated: Annotated[
        Uncalibrated, _served("uncalibrated", "The default of `uncalibrated`.")
    ] = "withhold",
    escalate_to: shared.EscalateTo = None,
    escalate_url: shared.EscalateUrl = None,
    escalate_api_key: shared.EscalateKey = None,
    store: Annotated[
        str | None,
        _served("store", "Keep scored answers for feedback, in a folder or PostgreSQL.", metavar="DIR|URL"),
    ] = None,
    store_days: Annotated[
        float, _served("store-days", "How long the store keeps an answer.", min=0.001)
    ] = ServerSettings.store_days,
    embedding_model: shared.EmbeddingModel = DEFAULT_EMBEDDING_MODEL,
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
    from credence.server.run import serve

    engines = shared.engine_of(model, engine, engine_url, engine_api_key, vllm_command, data_parallel_size)
    settings = ServerSettings(
        engine=replace(engines, timeout=engine_timeout, slots=engine_slots),
        adapters=tuple(adapter or ()),
        wait_for_adapter=wait_for_adapter,
        host=host,
        port=port,
        api_keys=tuple(filter(None, api_key or ())),
        allow_no_key=allow_no_key,
        cors_origins=tuple(cors_origin or ()),
        abstain_below=abstain_below,
        max_error=max_error,
        uncalibrated=uncalibrated,
        escalation=shared.escalation_of(escalate_to, escalate_url, escalate_api_key),
        store=store,
        store_days=store_days,
        embedding_model=embedding_model,
        workers=workers,
        max_in_flight=max_in_flight,
        drain_seconds=drain_seconds,
        wait_for_engine=wait_for_engine,
        metrics_port=metrics_port,
        log_format=log_format,
    )
    run(serve(settings), None, log_format)
