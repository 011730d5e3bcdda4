"""The score beside every scorer of uqlm and of lm-polygraph that is listed in peers/, on the same answers.

Usage: python benchmarks/peer_quality.py QUESTIONS.jsonl [VLLM_URL]
"""

import asyncio
import sys
from pathlib import Path

import numpy as np
from harness import examiner, peer
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from credence.concurrency import together
from credence.evaluation.rivals import another_sample
from credence.evaluation.trials import TrialPlan, answer_trial
from credence.long_runs import map_with_progress
from credence.measures.metrics import auroc, bootstrap_interval, ece
from credence.questions.files.loading import load_questions
from credence.questions.question import sample_questions

QUESTIONS, SAMPLES = 400, 5
PLAN = TrialPlan("Answer in one sentence.", max_tokens=64)


def calibrated(values, labels):
    """Platt scaling, cross-validated on these very questions, which Credence's calibrator never saw."""
    is_probability = values.min() >= 0 and values.max() <= 1
    inputs = logit(np.clip(values, 0.01, 0.99)) if is_probability else values / values.std()
    return cross_val_predict(LogisticRegression(C=100), inputs[:, None], labels, method="predict_proba")[:, 1]


async def main(path, url=None):
    async with examiner(url) as client:

        async def ask(question):
            trial = await answer_trial(client, PLAN, question, 0.0)
            if trial is None:
                sys.exit("An answer got no score, so the run does not count.")
            samples = await together(another_sample(client, trial.request, i + 1) for i in range(SAMPLES))
            return trial, [sample["text"] for sample in samples]

        asked = await map_with_progress(ask, sample_questions(load_questions(path), QUESTIONS), 16, "Asking")
    trials, samples = zip(*asked, strict=True)
    answers = [trial.answer for trial in trials]
    job = {
        "model": client.scorer.model.root,
        "answers": [answer.text for answer in answers],
        "samples": samples,
    }
    job["logprobs"] = [[{"logprob": value} for value in [*a.logprobs, a.end_logprob]] for a in answers]
    job["token_ids"] = [[answer.prompt_ids, answer.token_ids] for answer in answers]
    labels, own = np.array([trial.right for trial in trials]), np.array([trial.score for trial in trials])
    print(f"Credence: AUROC {auroc(labels, own):.3f}, ECE {ece(labels, own):.3f}, {labels.sum()} right")
    for name in ("uqlm", "polygraph"):
        async with peer(name) as run:
            for scorer, listed in (await run(job)).items():
                values = np.array(listed)

                def lead(rows, values=values):
                    return auroc(labels[rows], own[rows]) - auroc(labels[rows], values[rows])

                low, high = bootstrap_interval(lead, np.arange(len(labels)))
                print(
                    f"{name} {scorer}: AUROC {auroc(labels, values):.3f}, behind by {low:.3f} to {high:.3f}; "
                    f"calibrated ECE {ece(labels, calibrated(values, labels)):.3f}",
                    flush=True,
                )


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), *sys.argv[2:]))
