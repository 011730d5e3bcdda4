"""Time and memory of fitting both signals' heads at an 8B model's size, once the states are collected.

Usage: python benchmarks/fit_size.py

The states are synthetic. They take 9 GB in a temporary run file.
"""

import resource
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from scipy.special import expit

from credence.answers.question import Question
from credence.answers.wording import chat
from credence.data.run_store import RunStore
from credence.data.source import Source
from credence.evaluation.metrics import auroc
from credence.scoring.generation import Generation
from credence.training.dataset import Dataset
from credence.training.heads import calibrate, fit_head
from credence.training.output_embedding import OutputEmbedding
from credence.training.plan import PlannedRequest
from credence.training.rollouts import Rollout
from credence.training.states import TappedStates

ANSWERS, TOKENS, HIDDEN, VOCABULARY, SOURCES = 50_000, 16, 4096, 150_000, 8


def graded_rollouts(store, rng):
    # As in real states, a few directions carry most of the variance, and sources lie apart.
    directions = (rng.standard_normal((256, HIDDEN)) / np.arange(1, 257)[:, None] ** 0.5).astype(np.float32)
    centres, noise = rng.standard_normal((SOURCES, 256)) / 2, rng.standard_normal((5000, HIDDEN), np.float32)
    sources, grades = [Source(data=f"{number}.csv") for number in range(SOURCES)], {}
    for number in range(ANSWERS):
        source, factors = number % SOURCES, rng.standard_normal(256)
        states = (factors + centres[source]).astype(np.float32) @ directions + rng.choice(noise, TOKENS + 1)
        store.put_matrix(["tapped", number], states)
        store.put_vector(["state", number], states[-1])
        question = Question(question=f"Question {number}?", answers=["it"])
        part = "held_out" if number % 50 < 3 else "calibration" if number % 50 < 9 else "readout"
        ask = PlannedRequest(sources[source], question, chat(None, question.question), {}, part)
        logprobs = (-rng.exponential(size=TOKENS)).tolist()
        answer = Generation([1], list(range(TOKENS)), logprobs, "It is that one.", False, ["x"] * TOKENS)
        loaders = {TOKENS: store.vector(["state", number])}, store.matrix(["tapped", number], HIDDEN)
        chance = expit(factors[:64].sum() / 6 + source / 4 - 1)
        grades[Rollout(ask, 0, "usual", answer, 0, {}, *loaders)] = float(rng.random() < chance)
    return grades


def main():
    rng = np.random.default_rng(0)
    embedding = OutputEmbedding(rng.standard_normal((VOCABULARY, HIDDEN), np.float32))
    embedding.rows[:] /= HIDDEN**0.5
    with tempfile.TemporaryDirectory() as folder, closing(RunStore(Path(folder, "run"))) as store:
        grades, states = graded_rollouts(store, rng), TappedStates(None, "", 1, embedding)
        dataset = Dataset(None, "", embedding, states, list(grades), [], 0, grades, "rules")
        table = dataset.table("answer")
        for signal in ("read", "tap"):
            start = time.perf_counter()
            calibrate(part := fit_head(dataset, table, tapped=signal == "tap"))
            gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
            found = auroc(table.labels[part.unseen], part.scores[part.unseen])
            print(
                f"{signal}: {time.perf_counter() - start:.0f} s, {gigabytes:.1f} GB; AUROC {found:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
