"""Sentence embeddings."""

from functools import cached_property
from typing import Any

import numpy as np

from credence.answers.batches import LOADING, Batches
from credence.settings import DEFAULT_EMBEDDING_MODEL


class Embedder:
    """An embedding model that works in batches, off the event loop. It loads when first needed."""

    def __init__(self, name: str = DEFAULT_EMBEDDING_MODEL) -> None:
        self._name = name
        self._batches: Batches[str, np.ndarray] = Batches(
            self._encode, f"Comparing answers needs the model {name}, which failed."
        )

    async def embed(self, text: str) -> np.ndarray:
        """A vector of length 1."""
        return await self._batches.result(text)

    def _encode(self, texts: list[str]) -> np.ndarray:
        return np.asarray(self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False))

    @cached_property
    def _model(self) -> Any:
        with LOADING:
            from sentence_transformers import SentenceTransformer  # it imports torch

            # A GPU's memory belongs to the engine.
            return SentenceTransformer(self._name, device="cpu")
