"""Whether one text follows from another, by a natural language inference model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from credence.answers.batches import LOADING, Batches

_MOST_TOKENS = 256


@dataclass(frozen=True)
class Inference:
    """The probabilities that a hypothesis follows from a premise, and that it contradicts it."""

    entailment: float
    contradiction: float


class EntailmentModel:
    """A cross-encoder that works in batches, off the event loop. It loads when first needed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._batches: Batches[tuple[str, str], Inference] = Batches(
            self._predict,
            f"Comparing texts in other words needs the entailment model {name}, which failed.",
        )

    async def infer(self, premise: str, hypothesis: str) -> Inference:
        return await self._batches.result((premise, hypothesis))

    def _predict(self, pairs: list[tuple[str, str]]) -> list[Inference]:
        rows = self._model.predict(pairs, batch_size=8, apply_softmax=True, show_progress_bar=False)
        columns = [self._model.config.label2id[label] for label in ("entailment", "contradiction")]
        return [Inference(*row) for row in rows[:, columns].tolist()]

    @cached_property
    def _model(self) -> Any:
        with LOADING:
            from sentence_transformers import CrossEncoder  # it imports torch

            precision = {"dtype": "float32"}  # most CPUs compute in float16 several times more slowly
            return CrossEncoder(self.name, device="cpu", max_length=_MOST_TOKENS, model_kwargs=precision)


# Thresholds on its probabilities were chosen for this model.
ENTAILMENT = EntailmentModel("cross-encoder/nli-deberta-v3-xsmall")
