"""Tap heads from a table of examples: fitted anew, or adapted, with their scope tests."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from credence.adapter.feature_names import TAP_FEATURES
from credence.adapter.tap_head import Matrix, TapHead, pool_weights
from credence.engines.base import Json
from credence.training.examples import Table
from credence.training.probe import fit_correction
from credence.training.rollouts import Rollout
from credence.training.scope_tests import fit_scope_tests, sample_of

if TYPE_CHECKING:
    from credence.training.tap_training import TapSettings

_COMPONENTS = 128  # as many inputs as a read gives
_STATE_SCALE = 0.1  # as a read-out's, so that the same penalties suit both


@dataclass(frozen=True)
class _Reduction:
    """The leading principal components of standardised inputs."""

    centre: np.ndarray
    basis: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray) -> Self:
        centre, spread = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3
        axes = randomized_svd((inputs - centre) / spread, min(_COMPONENTS, *inputs.shape), random_state=0)[2]
        return cls(centre, _STATE_SCALE * axes.T / spread[:, None])

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray((inputs - self.centre) @ self.basis)


def fit_tap_head(table: Table, rows: np.ndarray, settings: "TapSettings | None" = None) -> TapHead:
    """An uncalibrated head, from the table's `rows`."""
    from credence.training.tap_training import settings_for, train_tap_head  # torch takes seconds to import

    return train_tap_head(
        lambda index: table.tap_inputs(rows[index]),
        table.targets[rows],
        table.groups[rows],
        TAP_FEATURES[table.purpose],
        settings or settings_for(table.purpose),
    )


def tap_logits(head: TapHead, table: Table, rows: np.ndarray) -> np.ndarray:
    """What the server would compute from each of the table's `rows`."""
    weight, bias = head.projection
    inputs = map(table.tap_inputs, rows)
    return np.array(
        [head.logit(states.astype(np.float32) @ weight.T + bias, *rest) for states, *rest in inputs]
    )


def adapt_tap_head(old: TapHead, table: Table, rows: np.ndarray) -> tuple[TapHead, np.ndarray]:
    """The old logit, rescaled, plus a shrunken linear correction. Also gives cross-validated logits."""
    pooled, features = [], []
    for states, surprisal, own in map(table.tap_inputs, rows):
        pooled.append((pool_weights(old.pools, surprisal).T @ states.astype(np.float32)).ravel())
        features.append(own)
    reduction, spread = _Reduction.of(np.array(pooled)), np.std(features, axis=0) + 1e-2
    inputs = np.hstack([reduction(np.array(pooled)), (features - np.mean(features, axis=0)) / spread])
    slope, found, bias, logits = fit_correction(
        tap_logits(old, table, rows), inputs, table.targets[rows], table.groups[rows]
    )
    on_states, on_features = reduction.basis @ found[: -len(spread)], found[-len(spread) :] / spread
    counts = [len(old.pools), *[len(old.surprisal_slopes)] * 2]
    scales = np.repeat([slope, 1, slope], counts)  # attention stays where it was
    weight = old.rows.array(old.width) * scales[:, None]
    weight[: counts[0]] += on_states.reshape(counts[0], -1)
    head = TapHead(
        rows=Matrix.of(weight, scales * old.rows.bias),
        pools=old.pools,
        surprisal_slopes=old.surprisal_slopes,
        features=old.features,
        weights=(slope * np.array(old.weights) + on_features).round(6).tolist(),
        bias=float(
            slope * old.bias + bias - reduction.centre @ on_states - np.mean(features, axis=0) @ on_features
        ),
    )
    return head, logits


def fit_tap_tests(families: dict[Rollout, str]) -> tuple[Matrix, Json]:
    """Tests on the state after the prompt, which tell each family of requests from those without one."""
    requests = {rollout.ask: (rollout, family) for rollout, family in families.items()}.values()
    inside, outside = ([each for each in requests if bool(each[1]) == named] for named in (False, True))
    if not (inside and outside):
        return Matrix(), {}
    rollouts = [inside[index] for index in sample_of(len(inside))] + outside
    states = np.array([rollout.tapped()[0].astype(np.float32) for rollout, _ in rollouts if rollout.tapped])
    reduction = _Reduction.of(states)
    tests, findings = fit_scope_tests(reduction(states), rollouts)
    weight = np.array([reduction.basis @ test.weights for test in tests.values()]).reshape(
        len(tests), states.shape[1]
    )
    return Matrix.of(
        weight, np.array([test.bias for test in tests.values()]) - weight @ reduction.centre
    ), findings
