"""The score beside every scorer of uqlm and of lm-polygraph that is listed in peers/, on the same answers.

Usage: python benchmarks/peer_quality.py QUESTIONS.jsonl [VLLM_URL]
"""

import asyncio
import sys
from pathlib import Path

import numpy as np
from harness import eval_client, peer
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from credence.answers.question import sample_questions
from credence.concurrency import gather_or_cancel
from credence.data.files.loading import load_questions
from credence.evaluation.client import EvalRequests, answer_row
from credence.evaluation.costly_baselines import another_sample
from credence.evaluation.metrics import auroc, bootstrap_interval, ece
from credence.long_runs import map_with_progress

# ECE needs many answers. Samples and their entailment are slow, so the first few alone get them.
QUESTIONS, SAMPLED, SAMPLES = 1500, 400, 5
PLAN = EvalRequests("Answer in one sentence.", max_tokens=64)


def calibrated(values, labels):
    """Platt scaling, cross-validated on these very questions, which Credence's calibrator never saw."""
    is_probability = values.min() >= 0 and values.max() <= 1
    inputs = logit(np.clip(values, 0.01, 0.99)) if is_probability else values / values.std()
    return cross_val_predict(LogisticRegression(C=100), inputs[:, None], labels, method="predict_proba")[:, 1]


async def job_and_trials(path, url):
    questions = sample_questions(load_questions(path), QUESTIONS)
    async with eval_client(url) as client:

        async def samples(trial):
            drawn = await gather_or_cancel(
                another_sample(client, trial.request, i + 1) for i in range(SAMPLES)
            )
            return [sample["text"] for sample in drawn]

        trials = await map_with_progress(lambda q: answer_row(client, PLAN, q, 0.0), questions, 48, "Asking")
        if None in trials:
            sys.exit("An answer got no score, so the run does not count.")
        answers = [trial.answer for trial in trials]
        return trials, {
            "model": client.scorer.model.root,
            "answers": [answer.text for answer in answers],
            "samples": await map_with_progress(samples, trials[:SAMPLED], 16, "Sampling"),
            "logprobs": [[{"logprob": value} for value in [*a.logprobs, a.end_logprob]] for a in answers],
            "token_ids": [[answer.prompt_ids, answer.token_ids] for answer in answers],
        }


def comparison(labels, own, values):
    low, high = bootstrap_interval(
        lambda rows: auroc(labels[rows], own[rows]) - auroc(labels[rows], values[rows]),
        np.arange(len(labels)),
    )
    return (
        f"{len(labels)} answers, AUROC {auroc(labels, values):.3f}, behind by {low:.3f} to {high:.3f}; "
        f"calibrated ECE {ece(labels, calibrated(values, labels)):.3f}"
    )


async def main(path, url=None):
    trials, job = await job_and_trials(path, url)
    labels, own = np.array([trial.right for trial in trials]), np.array([trial.score for trial in trials])
    for count in (QUESTIONS, SAMPLED):
        right, scores = labels[:count], own[:count]
        print(
            f"Credence: {count} answers, AUROC {auroc(right, scores):.3f}; ECE {ece(right, scores):.3f}, "
            f"calibrated as the peers are {ece(right, calibrated(scores, right)):.3f}"
        )

    async def compare(name):
        async with peer(name, OMP_NUM_THREADS="1") as run:
            for scorer, values in (await run(job)).items():
                count = len(values)
                print(f"{name} {scorer}: {comparison(labels[:count], own[:count], np.array(values))}")

    await gather_or_cancel(map(compare, ("uqlm", "polygraph")))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), *sys.argv[2:]))
