"""Graded rollouts as the rows that each read-out is fitted on.

A prefix has a row for each answer that was drawn from it. Under cross-entropy, that is the same as one
row whose label is the share of right continuations.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from credence.fitting.grading import is_right
from credence.fitting.rollouts import Rollout
from credence.scoring.readout import Readout, readout_inputs
from credence.scoring.statistics import Purpose, answer_statistics, prefix_statistics, question_statistics
from credence.scoring.transcript import Position


@dataclass(frozen=True)
class Examples:
    states: np.ndarray
    statistics: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    sources: np.ndarray

    def select(self, chosen: np.ndarray) -> Self:
        return type(self)(**{name: column[chosen] for name, column in vars(self).items()})

    def inputs(self, embedding: np.ndarray, rows: list[int]) -> np.ndarray:
        """What the server would compute from a read of each state."""
        return readout_inputs(self.states @ embedding[rows].T, self.statistics)

    def logits(self, embedding: np.ndarray, readout: Readout) -> np.ndarray:
        return readout.logits(self.inputs(embedding, readout.rows))


@dataclass(frozen=True)
class Table:
    """The places that one read-out learns from, a row each."""

    purpose: Purpose
    places: list[tuple[Rollout, Position]]

    @classmethod
    def of(cls, purpose: Purpose, rollouts: list[Rollout]) -> Self:
        return cls(purpose, [(rollout, place) for rollout in rollouts for place in _places(purpose, rollout)])

    @cached_property
    def examples(self) -> Examples:
        rollouts = [rollout for rollout, _ in self.places]
        graded = {rollout: is_right(rollout.ask.question, rollout.answer.text) for rollout in set(rollouts)}
        return Examples(
            np.array([rollout.states[position.tokens] for rollout, position in self.places]),
            np.array([self._statistics(*place) for place in self.places], dtype=np.float32),
            np.array([graded[rollout] for rollout in rollouts], dtype=bool),
            np.array([rollout.ask.question.group for rollout in rollouts]),
            np.array([rollout.ask.source.name for rollout in rollouts]),
        )

    def rows(self, part: str) -> np.ndarray:
        """Indices. Only the read-out sees continuations: they would give a few questions too much weight."""
        return np.flatnonzero(
            [
                r.ask.part == part
                and not r.ask.source.several_answers
                and (part == "readout" or r.role == "usual")
                for r, _ in self.places
            ]
        )

    def _statistics(self, rollout: Rollout, position: Position) -> np.ndarray:
        messages = rollout.ask.messages
        match self.purpose:
            case "answer":
                return answer_statistics(messages, rollout.answer)
            case "prefix":
                return prefix_statistics(messages, rollout.answer.up_to(position), rollout.temperature)
            case "question":
                return question_statistics(messages, rollout.temperature)


def _places(purpose: Purpose, rollout: Rollout) -> list[Position]:
    match purpose:
        case "answer":
            return [Position(len(rollout.answer.token_ids), len(rollout.answer.text))]
        case "prefix":
            return list(rollout.prefixes)
        case "question":
            return [Position(0, 0)] if 0 in rollout.states and rollout.origin == 0 else []
