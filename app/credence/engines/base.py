"""The one seam between Credence and whatever runs the model.

Chat requests and replies are OpenAI's JSON with vLLM's extensions: `return_token_ids` adds
`prompt_token_ids` to the reply (or its first chunk) and `token_ids` to each choice, and a finished
choice's `stop_reason` is the stop string or token that ended it. An end-of-turn token is among the
ids and the logprobs. Logprobs are the model's own, before temperature and penalties.
"""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

Json = dict[str, Any]

MAX_ROWS_PER_READ = 128  # vLLM's limit on `logprob_token_ids`
LORA_WEIGHTS, LORA_CONFIG = "adapter_model.safetensors", "adapter_config.json"  # PEFT's files


def is_logprob(value: object) -> bool:
    """Engines send null, NaN, minus infinity and -9999 where they have no number."""
    return isinstance(value, (float, int)) and -9999 < value < 1e-3


def message_text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(str(part.get("text", "")) for part in content)


@dataclass(frozen=True)
class ServedModel:
    name: str  # what clients put in `model`
    root: str  # the hub name or folder of its weights
    context_length: int
    parent: str | None = None  # for a LoRA, the root of the model under it


class Engine(Protocol):
    """Cancelling a call, or closing a stream, ends the engine's work on it.

    Every method raises `RequestError` for the caller's faults and `EngineError` for the engine's.
    """

    async def models(self) -> list[ServedModel]:
        """What is served now. Doubles as the health check."""

    async def check(self, model: ServedModel) -> None:
        """Probe for set-ups that would spoil results. Call it before use, and after an outage."""

    async def complete(self, request: Json) -> Json:
        """Answer a chat request with a `chat.completion`."""

    def stream(self, request: Json, after: Sequence[int] = ()) -> AsyncGenerator[Json, None]:
        """Answer a chat request with `chat.completion.chunk`s. A refusal precedes the first.

        `after` holds the ids of a prompt and part of an answer. The model then goes on from those, and
        the request holds `max_tokens` and sampling options, but no tools or response format.
        """

    async def read(
        self,
        model: str,
        token_ids: Sequence[int],
        rows: Sequence[int],
        cache_salt: str | None = None,
    ) -> list[float]:
        """The logprob of each of `rows` as the token after `token_ids`. All are finite.

        `rows` holds at most `MAX_ROWS_PER_READ` distinct ids, and `token_ids` is shorter than the
        model's context.
        """

    async def token_logprobs(
        self, model: str, token_ids: Sequence[int], start: int, cache_salt: str | None = None
    ) -> list[tuple[str, float]]:
        """The text and the finite logprob of each token from `start` on, given those before it."""

    async def tokenize(self, model: str, source: str | list[Json], request: Json | None = None) -> list[int]:
        """The ids of a bare text, or of messages as the prompt for the assistant's turn.

        Of `request`, the fields that the chat template takes are used.
        """

    async def require_lora(self, name: str, folder: Path) -> None:
        """After this, `read` takes `name` as its model. `folder` holds PEFT's files."""


@runtime_checkable
class LocalModel(Protocol):
    """A model in this process, which can show more than its logprobs."""

    async def hidden_state(self, token_ids: Sequence[int]) -> np.ndarray:
        """The last layer's state after `token_ids`."""
