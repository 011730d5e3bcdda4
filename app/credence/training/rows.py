"""Choosing the rows of the output embedding whose logits best stand in for a probe."""

import numpy as np

# The standard deviation of a bfloat16 logit's error, in nats.
_LOGIT_NOISE = 0.1


def choose_rows(rows: np.ndarray, covariance: np.ndarray, direction: np.ndarray, count: int) -> list[int]:
    """Indices of up to `count` rows, such that differences from the first nearly span `direction`.

    Orthogonal matching pursuit, in the metric of the states' covariance, so that error counts only
    where real states vary. Unlike scikit-learn's, it passes over rows that would magnify noise.
    """
    variances, axes = np.linalg.eigh(covariance)
    whiten = (axes * np.sqrt(np.maximum(variances, 0))).astype(np.float32)
    atoms = (rows - rows[0]) @ whiten
    target = whiten.T @ direction.astype(np.float32)
    correlations = atoms @ target  # of each atom, outside the span so far
    energies = np.einsum("ij,ij->i", atoms, atoms)
    basis = np.empty((0, len(whiten)), dtype=np.float32)
    chosen = [0]
    while len(chosen) < min(count, len(whiten) + 1):
        # A row that adds no more than noise to those chosen would need a huge weight.
        gains = np.where(energies > _LOGIT_NOISE**2, correlations**2, -1)
        best = int(np.argmax(gains / (np.abs(energies) + _LOGIT_NOISE**2)))
        if gains[best] < 0:
            break
        chosen.append(best)
        axis = atoms[best] - basis.T @ (basis @ atoms[best])
        axis /= np.linalg.norm(axis)
        basis = np.vstack([basis, axis])
        along = atoms @ axis
        correlations -= along * (axis @ target)
        energies -= along**2
        energies[best] = 0
    return chosen
