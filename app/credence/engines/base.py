"""The one seam between Credence and whatever runs the model.

A request is OpenAI's JSON with vLLM's extensions. Its deltas have token ids with `return_token_ids`, and
tokens and logprobs with `logprobs` or with a tap.
"""

import hashlib
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from credence.engines.deltas import Chunk, Delta
from credence.memo import once_a_request

Json = dict[str, Any]

MAX_ROWS_PER_READ = 128  # vLLM's limit on `logprob_token_ids`
LORA_WEIGHTS, LORA_CONFIG = "adapter_model.safetensors", "adapter_config.json"  # PEFT's files
# The sampling settings that a model's generation_config.json can change, as they are without one.
NEUTRAL_SAMPLING = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0}


def is_logprob(value: object) -> bool:
    """Whether a value is a logprob. Engines send null, NaN, minus infinity and -9999 where they have none."""
    return isinstance(value, (float, int)) and -9999 < value < 1e-3


def message_text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else _text_of(content)


@once_a_request
def _text_of(parts: list[Json]) -> str:
    return "\n".join(str(part.get("text", "")) for part in parts)


@dataclass(frozen=True)
class ServedModel:
    name: str  # what clients put in `model`
    root: str  # the hub name or folder of its weights
    context_length: int
    parent: str | None = None  # for a LoRA, the root of the model under it


@dataclass(frozen=True, eq=False)
class Tap:
    """What to return with each token: `weight @ state + bias` of the normalised input of block `layer`.

    A tap without weights is raw. Its rows hold that state, and then the last layer's.
    """

    layer: int
    weight: np.ndarray | None = None  # little-endian float32, as is `bias`
    bias: np.ndarray | None = None

    @cached_property
    def name(self) -> str:
        """What vLLM's plugin knows it by."""
        if self.weight is None or self.bias is None:
            return f"raw:{self.layer}"
        return hashlib.sha256(b"%d:" % self.layer + self.weight.tobytes() + self.bias.tobytes()).hexdigest()[
            :16
        ]


class Chats(Protocol):
    """What an unscored chat needs, which any OpenAI-compatible server has."""

    async def complete(self, request: Json) -> Chunk: ...

    def stream(self, request: Json) -> AsyncGenerator[Chunk, None]: ...


class Engine(Protocol):
    """Cancelling a call, or closing a stream, ends the engine's work on it.

    Every method raises `RequestError` for the caller's faults and `EngineError` for the engine's.
    """

    async def models(self) -> list[ServedModel]:
        """What is served now. Doubles as the health check."""

    async def check(self, model: ServedModel) -> None:
        """Probe for set-ups that would spoil results. Call it before use, and after an outage."""

    async def sampling_defaults(self, model: ServedModel) -> Json:
        """The value of each of `NEUTRAL_SAMPLING`'s settings in a request that leaves it out."""

    async def open_tap(self, model: str, layer: int | None) -> int:
        """The layer that is now ready for taps: `layer`, or the usual one. `UnfitEngine` says why not."""

    async def complete(self, request: Json, tap: Tap | None = None) -> Chunk:
        """The whole reply to a chat request, with one finished delta for each choice."""

    def stream(
        self, request: Json, tap: Tap | None = None, after: Sequence[int] = ()
    ) -> AsyncGenerator[Chunk, None]:
        """The reply to a chat request, until every choice has finished. A refusal precedes the first chunk.

        `after` holds the ids of a prompt and part of an answer. The model then goes on from those, and
        the request holds `max_tokens` and sampling options, but no tools or response format.
        """

    def complete_text(self, request: Json, streamed: bool) -> AsyncGenerator[Json, None]:
        """OpenAI's plain completion of a `prompt`, which is never scored: its chunks, or the whole alone."""

    async def read(
        self, model: str, token_ids: Sequence[int], rows: Sequence[int], cache_salt: str | None = None
    ) -> list[float]:
        """The logprob of each of `rows` as the token after `token_ids`. All are finite.

        `rows` holds at most `MAX_ROWS_PER_READ` distinct ids, and `token_ids` is shorter than the
        model's context.
        """

    async def replay(
        self,
        model: str,
        token_ids: Sequence[int],
        start: int,
        cache_salt: str | None = None,
        tap: Tap | None = None,
    ) -> Delta:
        """The tokens from `start` on, as if they had been generated, with finite logprobs.

        A tap gives one row more than there are tokens: the state after the last.
        """

    async def tokenize(self, model: str, source: str | list[Json], request: Json | None = None) -> list[int]:
        """The ids of a bare text, or of messages as the prompt for the assistant's turn.

        Of `request`, the fields that the chat template takes are used.
        """

    async def detokenize(self, model: str, token_ids: Sequence[int]) -> str:
        """The text of token ids, special tokens included."""

    async def require_lora(self, name: str, folder: Path) -> None:
        """After this, `read` takes `name` as its model. `folder` holds PEFT's files."""
