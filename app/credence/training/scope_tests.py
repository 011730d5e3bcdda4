"""Telling requests that are out of scope from the fitted questions, by what a read returns anyway."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from credence.adapter.readout import Logistic
from credence.engines.base import Json
from credence.training.examples import Table
from credence.training.output_embedding import OutputEmbedding
from credence.training.probe import FOLDS

_FEWEST_REQUESTS = 10
_MOST_QUESTION_ROWS = 8000
# Of the fitted questions, by all families together. Questions of other sets are flagged more often.
_MOST_FLAGGED = 0.015
_INVERSE_PENALTY = 0.1


def fit_scope_tests(
    inside: Table, outside: Table, embedding: OutputEmbedding, rows: list[int]
) -> tuple[dict[str, Logistic], Json]:
    """A test for each family of requests, and what cross-validation found."""
    families = np.array([rollout.ask.question.domain for rollout, _ in outside.places])
    names = [
        f
        for f in dict.fromkeys(families)
        if len(set(outside.examples.groups[families == f])) >= _FEWEST_REQUESTS
    ]
    if not names:
        return {}, {}
    questions = inside.examples.select(
        np.random.default_rng(0).permutation(len(inside.places))[:_MOST_QUESTION_ROWS]
    )
    inputs = np.vstack([part.inputs(embedding, rows) for part in (questions, outside.examples)]).astype(float)
    groups = np.concatenate([questions.groups, outside.examples.groups])
    families = np.concatenate([np.full(len(questions.groups), ""), families])
    centre, spread, is_question = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3, families == ""
    features = (inputs - centre) / spread
    tests, flagged = {}, np.zeros(len(groups), dtype=bool)
    for name in names:
        own = is_question | (families == name)
        model = LogisticRegression(C=_INVERSE_PENALTY, class_weight="balanced", solver="newton-cholesky")
        data = (features[own], ~is_question[own])
        unseen = cross_val_predict(
            model, *data, groups=groups[own], cv=GroupKFold(FOLDS), method="decision_function"
        )
        threshold = max(np.quantile(unseen[is_question[own]], 1 - _MOST_FLAGGED / len(names)), 0)
        flagged[own] |= unseen > threshold
        weights = np.round(model.fit(*data).coef_[0] / spread, 5)
        bias = model.intercept_.item() - centre @ weights - threshold
        tests[str(name)] = Logistic(weights=weights.tolist(), bias=round(bias, 5))
    shares = {
        "questions_flagged": flagged[is_question].mean(),
        "others_flagged": flagged[~is_question].mean(),
    }
    return tests, {name: round(float(share), 4) for name, share in shares.items()}
