"""Telling requests that are out of scope from the fitted questions, by what a score is computed from."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold

from credence.adapter.readout import Logistic, Readout
from credence.adapter.tap_head import Matrix, TapHead
from credence.engines.base import Json
from credence.training.examples import Table
from credence.training.output_embedding import OutputEmbedding
from credence.training.probe import FOLDS
from credence.training.rollouts import Rollout

_FEWEST_REQUESTS = 10
_MOST_QUESTION_ROWS = 8000
# Of the fitted questions, by all families together. Questions of other sets are flagged more often.
_MOST_FLAGGED = 0.015
_INVERSE_PENALTY = 0.1


def sample_of(count: int) -> np.ndarray:
    """The indices of as many fitted questions as a scope test needs."""
    return np.random.default_rng(0).permutation(count)[:_MOST_QUESTION_ROWS]


def fit_read_scope(
    inside: Table, outside: Table, embedding: OutputEmbedding, rows: list[int]
) -> tuple[dict[str, Logistic], Json]:
    if not outside.places:
        return {}, {}
    chosen = sample_of(len(inside.places))
    inputs = np.vstack([inside.inputs(embedding, rows, chosen), outside.inputs(embedding, rows)])
    places = [inside.places[row] for row in chosen] + outside.places
    return fit_scope_tests(inputs.astype(float), [(rollout, family_of(rollout)) for rollout, _ in places])


def family_of(rollout: Rollout) -> str:
    """Empty for a request that is in scope."""
    return rollout.ask.question.domain or "" if rollout.ask.source.use == "scope" else ""


def widened_read_scope(old: Readout, own: Table, embedding: OutputEmbedding) -> dict[str, Logistic]:
    """An adapted head's former tests, loosened until they pass its new questions."""
    inputs, tests = own.inputs(embedding, old.rows, sample_of(len(own.places))), old.scope_tests
    return {
        name: Logistic(
            weights=test.weights,
            bias=test.bias - float(_excess(inputs @ test.weights + test.bias, len(tests))),
        )
        for name, test in tests.items()
    }


def widened_tap_scope(old: TapHead, own: Table) -> Matrix:
    weight, bias = old.scope_tests.array(old.width), np.array(old.scope_tests.bias)
    if not len(bias):
        return old.scope_tests
    rollouts = dict.fromkeys(own.places[row][0] for row in sample_of(len(own.places)))
    states = np.array([rollout.tapped()[0] for rollout in rollouts if rollout.tapped], np.float32)
    return Matrix.of(weight, bias - _excess(states @ weight.T + bias, len(bias)))


def _excess(margins: np.ndarray, tests: int) -> np.ndarray:
    """By how much a threshold must rise, so that so many tests together flag no more than they may."""
    return np.asarray(np.maximum(np.quantile(margins, 1 - _MOST_FLAGGED / tests, axis=0), 0))


def fit_scope_tests(
    inputs: np.ndarray, rollouts: list[tuple[Rollout, str]]
) -> tuple[dict[str, Logistic], Json]:
    """A test for each family of requests, and what cross-validation found. `inputs` has a row a rollout."""
    families = np.array([family for _, family in rollouts])
    groups = np.array([rollout.ask.question.group for rollout, _ in rollouts])
    names = [f for f in dict.fromkeys(families) if f and len(set(groups[families == f])) >= _FEWEST_REQUESTS]
    if not names:
        return {}, {}
    centre, spread, is_question = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3, families == ""
    features = (inputs - centre) / spread
    tests, flagged = {}, np.zeros(len(groups), dtype=bool)
    # Shared by all families, since a request is flagged by whichever test takes it for its own.
    folds = list(
        StratifiedGroupKFold(FOLDS).split(features, np.where(np.isin(families, names), families, ""), groups)
    )
    for name in names:
        own, unseen = is_question | (families == name), np.zeros(len(groups))
        model = LogisticRegression(C=_INVERSE_PENALTY, class_weight="balanced", solver="newton-cholesky")
        for train, test in folds:
            train = train[own[train]]
            unseen[test] = model.fit(features[train], ~is_question[train]).decision_function(features[test])
        threshold = float(_excess(unseen[is_question], len(names)))
        flagged |= unseen > threshold
        weights = np.round(model.fit(features[own], ~is_question[own]).coef_[0] / spread, 5)
        bias = model.intercept_.item() - centre @ weights - threshold
        tests[str(name)] = Logistic(weights=weights.tolist(), bias=round(bias, 5))
    shares = {
        "questions_flagged": flagged[is_question].mean(),
        "others_flagged": flagged[~is_question].mean(),
    }
    return tests, {name: round(float(share), 4) for name, share in shares.items()}
