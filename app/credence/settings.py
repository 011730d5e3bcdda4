"""What the command line, or a program that embeds Credence, can set."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

EngineKind = Literal["embedded", "vllm"]
StateMethod = Literal["local", "http"]
Strategy = Literal["paragraph", "sentence", "periodic", "entropy"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)

DEFAULT_VLLM_COMMAND = "vllm serve {model}"
DEFAULT_EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class EngineSettings:
    model: str | None = None  # None: all that `url` serves, or else the default model
    kind: EngineKind = "embedded"  # what to start where there is no `url`
    url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    vllm_command: str = DEFAULT_VLLM_COMMAND


@dataclass(frozen=True)
class ServerSettings:
    engine: EngineSettings = field(default_factory=EngineSettings)
    adapters: tuple[Path, ...] = ()
    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = field(default=None, repr=False)
    abstain_below: float | None = None
    max_error: float | None = None
    embedding_model: str = DEFAULT_EMBEDDING_MODEL
