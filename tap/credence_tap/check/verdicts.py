"""The check's comparisons."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from credence_tap.check.answers import Answer, Rows

# Two float32 sums over the vocabulary, in different orders.
LOGPROB_TOLERANCE = 1e-3
# bfloat16 moves a row by up to 7% of its length, and a row one position off differs by 36% or more.
ROW_TOLERANCE = 0.15


class Verdict(NamedTuple):
    passed: bool
    text: str

    def __str__(self) -> str:
        return f"{'ok  ' if self.passed else 'FAIL'}  {self.text}"


def same_answers(off: Sequence[Answer], on: Sequence[Answer]) -> Verdict:
    pairs = list(zip(off, on, strict=True))
    texts = sum((a.text, a.token_ids) == (b.text, b.token_ids) for a, b in pairs)
    logprobs = sum(a.logprobs == b.logprobs for a, b in pairs)
    return Verdict(
        texts == logprobs == len(pairs),
        f"Tap on against off: of {len(pairs)} answers, "
        f"{texts} have the same text and {logprobs} the same logprobs",
    )


def carried_logprobs(answers: Sequence[Answer]) -> Verdict:
    if any(len(answer.carried) != len(answer.logprobs) for answer in answers):
        return Verdict(False, "Carried logprobs: not one for each token")
    gaps = [
        math.inf if ours is None else abs(ours - theirs)
        for answer in answers
        for ours, theirs in zip(answer.carried, answer.logprobs, strict=True)
    ]
    return Verdict(
        max(gaps) <= LOGPROB_TOLERANCE,
        f"Carried logprobs against vLLM's: {len(gaps)} tokens, largest difference {max(gaps):.1e}",
    )


def close_rows(label: str, found: Sequence[Rows], expected: Sequence[Rows]) -> Verdict:
    if [rows.shape for rows in found] != [rows.shape for rows in expected]:
        return Verdict(False, f"{label}: not one for each position")
    ours, theirs = np.concatenate(found), np.concatenate(expected)
    errors = np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)
    return Verdict(
        bool(errors.max() <= ROW_TOLERANCE),
        f"{label}: {len(errors)} rows, median error {np.median(errors):.3%}, largest {errors.max():.3%}",
    )


def cost(ratios: Sequence[float], limit: float | None) -> Verdict:
    median = statistics.median(ratios)
    return Verdict(
        limit is None or median <= limit,
        f"Cost: tapped streams take {median:.3f} times as long as plain ones "
        f"(median of {len(ratios)} rounds, from {min(ratios):.3f} to {max(ratios):.3f})",
    )
