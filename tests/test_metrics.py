import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from credence.evaluation.baselines import logprob_baselines
from credence.evaluation.intervals import score_metrics
from credence.evaluation.metrics import auroc, bootstrap_interval, brier_skill, ece

scored = st.lists(st.tuples(st.booleans(), st.sampled_from([0, 0.1, 0.35, 0.5, 0.99, 1])), max_size=40)


@given(scored)
def test_auroc_equals_scikit_learns_with_ties(rows):
    labels, scores = map(np.array, zip((True, 0.5), (False, 0.5), *rows, strict=True))
    assert auroc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))


def test_ece_weighs_each_bin_by_its_size():
    labels, scores = np.array([True, False, False, True]), np.array([0.21, 0.29, 0.25, 1.0])
    assert ece(labels, scores) == pytest.approx(3 / 4 * (1 / 3 - 0.25))


def test_a_constant_score_has_a_perfect_ece_and_no_skill():
    labels, scores = np.arange(100) < 30, np.full(100, 0.3)
    assert (ece(labels, scores), brier_skill(labels, scores)) == pytest.approx((0, 0))


def test_repeating_each_questions_answer_does_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=100)
    once = bootstrap_interval(lambda rows: values[rows].mean(), np.arange(100))
    repeated = bootstrap_interval(lambda rows: values[rows // 5].mean(), np.arange(500) // 5)
    assert repeated == pytest.approx(once)
    assert once[1] - once[0] == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.15)


def test_the_gain_is_over_the_best_baseline():
    logprobs = [[-0.1] * 5, [-0.2] * 30, [-1.0], [-2.0]]  # only the sum ranks these wrongly
    labels = np.array([True, True, False, False])
    result = score_metrics(labels, np.array([0.9, 0.2, 0.3, 0.1]), logprob_baselines(logprobs), np.arange(4))
    assert (result["auroc"], result["gain"]) == (0.75, -0.25)
    assert result["baselines"]["sequence"]["auroc"] == 0.5


def test_there_is_no_auroc_without_both_kinds_of_answer():
    labels, scores = np.zeros(3, dtype=bool), np.array([0.1, 0.2, 0.3])
    assert math.isnan(auroc(labels, scores))
    assert score_metrics(labels, scores, {"same": scores}, np.arange(3))["auroc_interval"] == [None, None]
