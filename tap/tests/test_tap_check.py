"""The check command's comparisons fail where they should."""

from dataclasses import replace

import numpy as np

from credence_tap.check import verdicts
from credence_tap.check.answers import Answer

ROWS = np.eye(3, dtype=np.float32)
ANSWER = Answer([1], [2, 3], "hi", [-1.0, -2.0], [-1.0, -2.0], ROWS)


def test_any_change_in_text_tokens_or_logprobs_fails() -> None:
    assert verdicts.same_answers([ANSWER], [ANSWER]).passed
    changed = (
        replace(ANSWER, text="ho"),
        replace(ANSWER, token_ids=[2]),
        replace(ANSWER, logprobs=[-1, -2.001]),
    )
    assert not any(verdicts.same_answers([ANSWER], [other]).passed for other in changed)


def test_a_wrong_or_missing_logprob_fails() -> None:
    assert verdicts.carried_logprobs([ANSWER]).passed
    wrong: list[list[float | None]] = [[-1, -2.01], [-1, None], [-1], []]
    assert not any(verdicts.carried_logprobs([replace(ANSWER, carried=values)]).passed for values in wrong)


def test_rounding_passes_and_shifted_missing_or_nan_rows_fail() -> None:
    assert verdicts.close_rows("Rows", [ROWS * 1.05], [ROWS]).passed
    for rows in (np.roll(ROWS, 1, axis=0), ROWS[:2], ROWS * np.nan):
        assert not verdicts.close_rows("Rows", [rows], [ROWS]).passed


def test_the_median_cost_fails_only_above_a_given_limit() -> None:
    assert [verdicts.cost([1, 1.04, 9], limit).passed for limit in (None, 1.05, 1.03)] == [True, True, False]
