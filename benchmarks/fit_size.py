"""Time and memory of a fit at an 8B model's size, once its states are collected. The states are synthetic.

Usage: python benchmarks/fit_size.py
"""

import resource
import time

import numpy as np
from scipy.special import expit

from credence.adapter.feature_names import COUNTS
from credence.evaluation.metrics import auroc
from credence.training.examples import Examples
from credence.training.output_embedding import OutputEmbedding
from credence.training.readout import fit_calibrator, fit_readout
from credence.training.states import LocalStates

ROWS, HIDDEN, VOCABULARY, SOURCES = 50_000, 4096, 150_000, 8


def main():
    rng = np.random.default_rng(0)
    embedding = OutputEmbedding(rng.standard_normal((VOCABULARY, HIDDEN), np.float32))
    embedding.rows[:] /= HIDDEN**0.5
    # As in real states, a few directions carry most of the variance, and sources lie apart.
    sources, factors = rng.integers(SOURCES, size=ROWS), rng.standard_normal((ROWS, 256), np.float32)
    directions = (
        rng.standard_normal((256, HIDDEN), np.float32) / np.arange(1, 257, dtype=np.float32)[:, None] ** 0.5
    )
    states = (factors + rng.standard_normal((SOURCES, 256), np.float32)[sources] / 2) @ directions
    states += rng.standard_normal(states.shape, np.float32)
    statistics = rng.standard_normal((ROWS, COUNTS["answer"]), np.float32)
    truth = expit(factors[:, :64].sum(axis=1) / 6 + statistics[:, 0] + sources / 4 - 1)
    examples = Examples(
        states, statistics, 1.0 * (rng.random(ROWS) < truth), np.arange(ROWS) // 3, sources.astype(str)
    )
    start, fitted = time.perf_counter(), np.arange(ROWS) < 0.82 * ROWS
    readout, _ = fit_readout(examples.select(fitted), embedding, LocalStates(None, embedding).candidates)
    logits = examples.logits(embedding, readout)
    fit_calibrator(logits, examples.labels, ~fitted)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    found, best = (auroc(examples.labels[~fitted], scores[~fitted]) for scores in (logits, truth))
    print(f"{time.perf_counter() - start:.0f} s, {gigabytes:.1f} GB; AUROC {found:.3f} of {best:.3f}")


if __name__ == "__main__":
    main()
