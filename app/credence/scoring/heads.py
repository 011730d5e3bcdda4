"""A head's inputs and its logit, as pure functions of a generation. Serving and fitting both use these."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credence.adapter.feature_names import Purpose
from credence.engines.base import Json
from credence.scoring import features
from credence.scoring.generation import Generation
from credence.scoring.json_fields import JsonField

# A span's states or rows, the surprisal of each token that has one of those, and its features.
TapInputs = tuple[np.ndarray, np.ndarray, np.ndarray]

_RECENT_THOUGHTS = 48  # tokens, which stand for the answer at a checkpoint


@dataclass(frozen=True)
class Span:
    """What one score is about: all of `generation`, or one field of it."""

    purpose: Purpose
    messages: list[Json]
    temperature: float
    generation: Generation
    field: JsonField | None = None
    siblings: Sequence[JsonField] = ()  # all the fields of the answer

    @cached_property
    def start(self) -> int:
        if self.field:
            return self.field.first_token
        if self.purpose == "thought":
            return max(self.end - _RECENT_THOUGHTS, 0)
        return min(self.generation.answer_start, max(self.end - 1, 0))

    @property
    def end(self) -> int:
        return self.field.tokens if self.field else len(self.generation.token_ids)

    @property
    def surprisal(self) -> np.ndarray:
        return np.asarray(np.maximum(-np.array(self.generation.logprobs[self.start : self.end]), 0))

    @property
    def read_ids(self) -> list[int]:
        """The text after which a read looks at the state."""
        return self.generation.prompt_ids + self.generation.token_ids[: self.end]

    def read_features(self) -> np.ndarray:
        if self.field:
            return features.field_features(self.messages, self.generation, self.field, list(self.siblings))
        if self.purpose in ("prefix", "thought"):
            return features.prefix_features(self.messages, self.generation, self.temperature)
        if self.purpose == "question":
            return features.question_features(self.messages, self.temperature)
        return features.answer_features(self.messages, self.generation)

    def tap_inputs(self, rows: np.ndarray) -> TapInputs:
        """What `TapHead.logit` takes, given the rows or the states of the whole generation."""
        own, surprisal = rows[self.start : self.end + 1], self.surprisal
        if (
            self.start and not self.field
        ):  # thoughts are pooled apart, in the place of the state before the span
            own = np.vstack([rows[: self.start + 1].mean(axis=0, dtype=np.float32), own[1:]])
        return (
            own,
            surprisal[: len(own) - 1],
            features.span_features(self.purpose, surprisal, self.temperature, self.end),
        )
