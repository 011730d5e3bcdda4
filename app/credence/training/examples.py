"""Graded rollouts as the rows that each head is fitted on.

A prefix has a row for each answer that was drawn from it. Under cross-entropy, that is the same as one
row whose label is the share of right continuations.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from credence.adapter.feature_names import Purpose
from credence.adapter.readout import Readout, readout_inputs
from credence.answers.grading import is_field_right
from credence.scoring.generation import Position
from credence.scoring.heads import Span, TapInputs
from credence.scoring.json_fields import JsonField
from credence.training.output_embedding import OutputEmbedding
from credence.training.rollouts import Rollout

_OWN_ANSWERS = "the model's own answers"
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Examples:
    states: np.ndarray
    features: np.ndarray
    targets: np.ndarray  # 1 for right and 0 for wrong; without labels, the share of samples that agree
    groups: np.ndarray
    sources: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return np.asarray(self.targets >= 0.5)

    def select(self, chosen: np.ndarray) -> Self:
        return type(self)(**{name: column[chosen] for name, column in vars(self).items()})

    def inputs(self, embedding: OutputEmbedding, rows: list[int]) -> np.ndarray:
        """What the server would compute from a read of each state."""
        return readout_inputs(embedding.logits(self.states, rows), self.features)

    def logits(self, embedding: OutputEmbedding, readout: Readout) -> np.ndarray:
        return readout.logits(self.inputs(embedding, readout.rows))


@dataclass
class Table:
    """The places that one head learns from, a row each."""

    purpose: Purpose
    places: list[tuple[Rollout, Position]]
    grades: Mapping[Rollout, float]
    states: np.ndarray | None = None  # in place of the rollouts' own, as under a LoRA

    @classmethod
    def of(cls, purpose: Purpose, rollouts: Sequence[Rollout], targets: Mapping[Rollout, float]) -> Self:
        return cls(purpose, [(r, place) for r in rollouts for place in _places(purpose, r)], targets)

    @cached_property
    def targets(self) -> np.ndarray:
        return np.array([self._target(*place) for place in self.places], dtype=float)

    @property
    def labels(self) -> np.ndarray:
        return np.asarray(self.targets >= 0.5)

    @cached_property
    def groups(self) -> np.ndarray:
        return np.array([rollout.ask.question.group for rollout, _ in self.places])

    @cached_property
    def sources(self) -> np.ndarray:
        return np.array([self._source(rollout) for rollout, _ in self.places])

    def examples(self, rows: np.ndarray) -> Examples:
        """Those rows with their last states, which are loaded for the purpose."""
        places = (self.places[row] for row in rows)
        states = (
            np.array([r.states[p.tokens]() for r, p in places]) if self.states is None else self.states[rows]
        )
        return Examples(
            states, self._features[rows], self.targets[rows], self.groups[rows], self.sources[rows]
        )

    def inputs(
        self, embedding: OutputEmbedding, read_rows: list[int], rows: np.ndarray | None = None
    ) -> np.ndarray:
        """What a read gives a read-out for each of `rows`, or for all."""
        rows = np.arange(len(self.places)) if rows is None else rows
        parts = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
        return np.vstack([self.examples(part).inputs(embedding, read_rows) for part in parts])

    @cached_property
    def _features(self) -> np.ndarray:
        return np.array([self.span(row).read_features() for row in range(len(self.places))], dtype=np.float32)

    def rows(self, part: str) -> np.ndarray:
        """Indices. Only the head sees continuations: they would give a few questions too much weight."""
        use, role = use_of(self.purpose), "continuation" if self.purpose == "thought" else "usual"
        own = np.flatnonzero(
            [
                r.ask.part == part and (part == "readout" or (r.role == role and r.ask.source.use == use))
                for r, _ in self.places
            ]
        )
        return own if part == "readout" else np.intersect1d(own, self.random_rows)

    @cached_property
    def random_rows(self) -> np.ndarray:
        """Those that may set a score's level, or measure it. A volunteered grade only teaches the ranking."""
        return np.flatnonzero([not rollout.ask.question.is_volunteered for rollout, _ in self.places])

    def _source(self, rollout: Rollout) -> str:
        source = rollout.ask.source
        return _OWN_ANSWERS if self.purpose == "supplied" and not source.supplied else source.name

    def _target(self, rollout: Rollout, position: Position) -> float:
        if isinstance(position, JsonField) and rollout.ask.question.task == "json":
            return is_field_right(
                rollout.ask.question, position.pointer, position.value, rollout.answer.reply
            )
        return self.grades.get(rollout, 0.0)  # a request that is out of scope has none

    def span(self, row: int) -> Span:
        """As the server would score it."""
        rollout, place = self.places[row]
        asked = self.purpose, rollout.ask.messages, rollout.temperature
        if isinstance(place, JsonField):
            return Span(*asked, rollout.answer, place, rollout.leaves)
        return Span(*asked, rollout.answer.up_to(place))

    def tap_inputs(self, row: int) -> TapInputs:
        load = self.places[row][0].tapped
        assert load
        return self.span(row).tap_inputs(load())


def use_of(purpose: Purpose) -> str:
    """That of the sources by which a head is calibrated and measured."""
    return {"supplied": "supplied", "claim": "claims"}.get(purpose, "answers")


def _places(purpose: Purpose, rollout: Rollout) -> Sequence[Position]:
    match purpose:
        case "answer" | "supplied":  # the server asks no head about a reply that is no answer
            return [Position(len(rollout.answer.token_ids), len(rollout.answer.text))] * rollout.is_answer
        case "prefix":
            return list(rollout.prefixes)
        case "question":
            return [Position(0, 0)] if 0 in rollout.states and rollout.origin == 0 else []
        case "thought":
            return [Position(rollout.checkpoint, 0)] if rollout.checkpoint else []
        case "claim":  # these have a table of their own
            return []
        case "field":
            # A whole answer's grade is a field's too where there is just one.
            question = rollout.ask.question
            return (
                rollout.leaves
                if (question.task == "json" and question.labelled) or len(rollout.leaves) == 1
                else []
            )
