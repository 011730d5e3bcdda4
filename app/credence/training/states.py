"""The two ways to get the hidden states along a text: from the tap, or from many reads."""

import asyncio
import copy
import math
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np
from scipy.optimize import minimize_scalar

from credence.adapter.canaries import TOLERANCE
from credence.concurrency import gather_or_cancel
from credence.engines.base import MAX_ROWS_PER_READ, Engine, Tap
from credence.errors import CredenceError, EngineError
from credence.hashing import digest
from credence.training.output_embedding import OutputEmbedding

# A cap on the rows that the read-out is chosen from. More gain nothing and cost memory.
_MOST_CANDIDATES = 16384
# The variance of a bfloat16 logit's error, over that of a hidden unit.
_NOISE_TO_SIGNAL = 1e-3
# Each read holds a socket, and an 8B model takes 33 reads a state.
_MOST_READS_IN_FLIGHT = 128


class StateSource(Protocol):
    name: str  # states from sources of different names are stored apart
    candidates: np.ndarray  # the rows whose logits these states reproduce

    async def state(self, token_ids: list[int]) -> np.ndarray: ...


class TappedStates:
    """Exact, from an engine's raw tap, which gives a middle layer's states too."""

    name = "local"

    def __init__(self, engine: Engine, model: str, layer: int, embedding: OutputEmbedding) -> None:
        self.engine, self._model, self.tap = engine, model, Tap(layer)
        self.width = embedding.rows.shape[1]
        self.candidates = _random_rows(embedding, _MOST_CANDIDATES)

    async def state(self, token_ids: list[int]) -> np.ndarray:
        return (await self.rows(token_ids, len(token_ids)))[0, self.width :].copy()

    async def rows(self, token_ids: list[int], start: int) -> np.ndarray:
        """Both layers' states side by side, after `start` tokens and after each further one."""
        packed = (await self.engine.replay(self._model, token_ids, start, tap=self.tap)).rows
        if len(packed) != 8 * self.width * (len(token_ids) - start + 1):
            raise EngineError("The tap gave no states. The engine's log has the cause.")
        return np.frombuffer(packed, "<f4").reshape(-1, 2 * self.width)


class RecoveredStates:
    """Solved by ridge regression from the logprobs of a little more rows than the state has units."""

    def __init__(
        self, engine: Engine, model: str, embedding: OutputEmbedding, needed: Sequence[int] = ()
    ) -> None:
        """The candidates include the `needed` rows."""
        self._engine = engine
        self._model = model
        self._cap = embedding.cap
        self._in_flight = asyncio.Semaphore(_MOST_READS_IN_FLIGHT)
        self.name = "http" + f" {digest(str(needed))[:8]}" * bool(needed)
        width = embedding.rows.shape[1]
        count = math.ceil(max(1.03 * width, len(needed)) / MAX_ROWS_PER_READ) * MAX_ROWS_PER_READ
        self.candidates = np.array(list(dict.fromkeys([*needed, *_random_rows(embedding, count)]))[:count])
        design = embedding.rows[self.candidates].astype(np.float64)
        if self._cap:
            self._unreachable = np.linalg.qr(design, mode="complete").Q[:, width:]
        else:
            design -= design.mean(axis=0)  # which removes the softmax's normaliser
        ridge = _NOISE_TO_SIGNAL * min(np.square(design).sum() / count, 1)
        self._solver = np.linalg.solve(design.T @ design + ridge * np.eye(width), design.T)

    def on(self, engine: Engine) -> Self:
        """The same, from another replica."""
        other = copy.copy(self)
        other._engine, other._in_flight = engine, asyncio.Semaphore(_MOST_READS_IN_FLIGHT)
        return other

    async def state(self, token_ids: list[int]) -> np.ndarray:
        rows = self.candidates.tolist()
        reads = await gather_or_cancel(
            self._read(token_ids, rows[start : start + MAX_ROWS_PER_READ])
            for start in range(0, len(rows), MAX_ROWS_PER_READ)
        )
        return self.solve(np.concatenate(reads))

    async def _read(self, token_ids: list[int], rows: list[int]) -> list[float]:
        async with self._in_flight:
            return await self._engine.read(self._model, token_ids, rows)

    def solve(self, logprobs: np.ndarray) -> np.ndarray:
        """The state that gives the candidates these logprobs."""
        logits = self._uncapped(logprobs, self._cap) if self._cap else logprobs
        return np.asarray(logits @ self._solver.T, dtype=np.float32)

    def _uncapped(self, logprobs: np.ndarray, cap: float) -> np.ndarray:
        """Undoing the cap needs the softmax's normaliser. It is the one under which some state fits best."""

        def logits(normaliser: float) -> np.ndarray:
            return np.asarray(cap * np.arctanh(np.clip((logprobs + normaliser) / cap, -0.9999, 0.9999)))

        bounds = sorted((-cap - logprobs.min(), cap - logprobs.max()))
        return logits(
            minimize_scalar(lambda n: np.square(logits(n) @ self._unreachable).sum(), bounds=bounds).x
        )


async def check_states(states: StateSource, engine: Engine, model: str, embedding: OutputEmbedding) -> None:
    """A state must predict the engine's logits, or the adapter would be fitted on another model."""
    token_ids = await engine.tokenize(model, [{"role": "user", "content": "Name a colour."}])
    # Rows from outside the candidates, since recovered states match those by construction.
    size = len(embedding.rows)
    rows = (np.arange(min(MAX_ROWS_PER_READ, size)) * max(size // 256, 1)).tolist()
    predicted = embedding.logits(await states.state(token_ids), rows)
    actual = np.array(await engine.read(model, token_ids, rows))
    # Recovery magnifies rounding on such rows, but another embedding would explain nothing at all.
    if not np.std(actual - predicted) <= max(TOLERANCE, np.std(actual) / 2):
        raise CredenceError(
            f"The output embedding does not reproduce the logits of {model}. Give the weights that the "
            "engine runs with --weights."
        )


def _random_rows(embedding: OutputEmbedding, count: int) -> np.ndarray:
    """The last rows of a vocabulary are often padding or reserved, and alike."""
    return np.random.default_rng(0).permutation(len(embedding.rows) * 9 // 10)[:count]
