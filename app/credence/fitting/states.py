"""The two ways to get the last hidden state after a text."""

import asyncio
import math
from typing import Protocol

import numpy as np

from credence.concurrency import together
from credence.engines.base import MAX_ROWS_PER_READ, Engine, LocalModel
from credence.errors import CredenceError
from credence.scoring.canaries import TOLERANCE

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


class LocalStates:
    """Exact, from a forward pass in this process."""

    name = "local"

    def __init__(self, model: LocalModel, embedding: np.ndarray) -> None:
        self._model = model
        self.candidates = _random_rows(embedding, _MOST_CANDIDATES)

    async def state(self, token_ids: list[int]) -> np.ndarray:
        return await self._model.hidden_state(token_ids)


class RecoveredStates:
    """Solved by ridge regression from the logprobs of a little more rows than the state has units."""

    name = "http"

    def __init__(self, engine: Engine, model: str, embedding: np.ndarray) -> None:
        self._engine = engine
        self._model = model
        self._in_flight = asyncio.Semaphore(_MOST_READS_IN_FLIGHT)
        width = embedding.shape[1]
        self.candidates = _random_rows(
            embedding, math.ceil(1.03 * width / MAX_ROWS_PER_READ) * MAX_ROWS_PER_READ
        )
        # Centring removes the softmax's normaliser, which is the same for every row.
        design = embedding[self.candidates].astype(np.float64)
        design -= design.mean(axis=0)
        self._solver = np.linalg.solve(design.T @ design + _NOISE_TO_SIGNAL * np.eye(width), design.T)

    async def state(self, token_ids: list[int]) -> np.ndarray:
        rows = self.candidates.tolist()
        reads = await together(
            self._read(token_ids, rows[start : start + MAX_ROWS_PER_READ])
            for start in range(0, len(rows), MAX_ROWS_PER_READ)
        )
        return self.solve(np.concatenate(reads))

    async def _read(self, token_ids: list[int], rows: list[int]) -> list[float]:
        async with self._in_flight:
            return await self._engine.read(self._model, token_ids, rows)

    def solve(self, logprobs: np.ndarray) -> np.ndarray:
        """The state, or states, that give the candidates these logprobs."""
        return np.asarray(logprobs @ self._solver.T, dtype=np.float32)


async def check_states(states: StateSource, engine: Engine, model: str, embedding: np.ndarray) -> None:
    """A state must predict the engine's logits, or the adapter would be fitted on another model."""
    token_ids = await engine.tokenize(model, [{"role": "user", "content": "Name a colour."}])
    # Rows from outside the candidates, since recovered states match those by construction.
    rows = np.arange(min(MAX_ROWS_PER_READ, len(embedding))) * max(len(embedding) // 256, 1)
    predicted = embedding[rows] @ await states.state(token_ids)
    actual = np.array(await engine.read(model, token_ids, rows.tolist()))
    # Recovery magnifies rounding on such rows, but another embedding would explain nothing at all.
    if not np.std(actual - predicted) <= max(TOLERANCE, np.std(actual) / 2):
        raise CredenceError(
            f"The output embedding does not reproduce the logits of {model}. Give the weights that the "
            "engine runs with --weights."
        )


def _random_rows(embedding: np.ndarray, count: int) -> np.ndarray:
    """The last rows of a vocabulary are often padding or reserved, and alike."""
    return np.random.default_rng(0).permutation(len(embedding) * 9 // 10)[:count]
