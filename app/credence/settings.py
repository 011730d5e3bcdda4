"""What the command line, or a program that embeds Credence, can set."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

EngineKind = Literal["embedded", "vllm"]
LogFormat = Literal["text", "json"]
Uncalibrated = Literal["withhold", "pass"]
StateMethod = Literal["local", "http"]
Strategy = Literal["paragraph", "sentence", "periodic", "entropy"]
LoraTask = Literal["cnf", "stated", "pairwise"]
AGREEMENT_TASKS: set[LoraTask] = {"stated", "pairwise"}  # which learn from many samples
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)

DEFAULT_VLLM_COMMAND = "vllm serve {model} {options}"
DEFAULT_EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class EngineSettings:
    model: str | None = None  # None: all that `urls` serve, or else the default model
    kind: EngineKind = "embedded"  # what to start where there are no `urls`
    urls: tuple[str, ...] = ()
    api_key: str | None = field(default=None, repr=False)
    vllm_command: str = DEFAULT_VLLM_COMMAND
    data_parallel_size: int = 1
    slots: int | None = None  # vLLM's --max-num-seqs
    loras: tuple[Path, ...] = ()  # folders for a vLLM of our own to load
    timeout: float = 600.0  # as long as OpenAI's clients wait


@dataclass(frozen=True)
class JudgeSettings:
    url: str
    model: str
    api_key: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ServerSettings:
    engine: EngineSettings = field(default_factory=EngineSettings)
    adapters: tuple[Path, ...] = ()
    wait_for_adapter: bool = False  # a folder without one is watched, and is no error
    host: str = "127.0.0.1"
    port: int = 8000
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    allow_no_key: bool = False
    cors_origins: tuple[str, ...] = ()
    abstain_below: float | None = None
    max_error: float | None = None
    uncalibrated: Uncalibrated = "withhold"
    escalation: EngineSettings | None = None  # of the larger model
    store: str | None = field(default=None, repr=False)  # a folder, or a PostgreSQL URL
    store_days: float = 30
    embedding_model: str = DEFAULT_EMBEDDING_MODEL
    workers: int = 1
    max_in_flight: int = 4096
    drain_seconds: int = 20
    wait_for_engine: bool = False
    metrics_port: int | None = None
    log_format: LogFormat = "text"

    def worker_engine(self, loras: tuple[Path, ...]) -> EngineSettings:
        """With one worker's share of the slots."""
        slots = self.engine.slots and max(self.engine.slots // self.workers, 2)
        return replace(self.engine, slots=slots, loras=loras)
