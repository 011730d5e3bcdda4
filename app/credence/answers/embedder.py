"""Sentence embeddings, in batches and off the event loop."""

import asyncio
import logging
from functools import cached_property
from typing import Any

import numpy as np

from credence.errors import CredenceError
from credence.settings import DEFAULT_EMBEDDING_MODEL

logger = logging.getLogger(__name__)


class Embedder:
    """Texts that arrive while a batch is running form the next. The model loads when first needed."""

    def __init__(self, name: str = DEFAULT_EMBEDDING_MODEL) -> None:
        self._name = name
        self._waiting: list[tuple[str, asyncio.Future[np.ndarray]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def embed(self, text: str) -> np.ndarray:
        """A vector of length 1."""
        result: asyncio.Future[np.ndarray] = asyncio.get_running_loop().create_future()
        self._waiting.append((text, result))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await result

    async def _work(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            try:
                vectors = await asyncio.to_thread(self._encode, [text for text, _ in batch])
            except Exception as error:  # the callers would wait for ever
                logger.error("The embedding model %s failed: %s", self._name, error)
                message = (
                    f"Comparing answers needs the model {self._name}, which failed. The log has the cause."
                )
                for _, result in batch:
                    if not result.done():
                        result.set_exception(CredenceError(message, status=503))
                continue
            for (_, result), vector in zip(batch, vectors, strict=True):
                if not result.done():
                    result.set_result(vector)

    def _encode(self, texts: list[str]) -> np.ndarray:
        return np.asarray(self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False))

    @cached_property
    def _model(self) -> Any:
        from sentence_transformers import SentenceTransformer  # it imports torch

        # A GPU's memory belongs to the engine.
        return SentenceTransformer(self._name, device="cpu")
