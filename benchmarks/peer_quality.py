"""The score beside every scorer of uqlm and of lm-polygraph that is listed in peers/, on the same answers.

Usage: python benchmarks/peer_quality.py QUESTIONS.jsonl ADAPTER [PEER]...

The answers and each peer's scores are kept in runs/peer-quality. Delete that folder to measure again.
"""

import asyncio
import json
import sys
from dataclasses import replace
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
FOLDER = Path("runs/peer-quality")


def calibrated(values, labels):
    """Platt scaling, cross-validated on these very questions, which Credence's calibrator never saw."""
    is_probability = values.min() >= 0 and values.max() <= 1
    inputs = logit(np.clip(values, 0.01, 0.99)) if is_probability else values / values.std()
    return cross_val_predict(LogisticRegression(C=100), inputs[:, None], labels, method="predict_proba")[:, 1]


async def answered(path, adapter):
    """The peers' job, with each answer's grade and its scores from the tap and from the read."""
    questions = sample_questions(load_questions(path), QUESTIONS)
    async with eval_client(adapters=(adapter,)) as client:
        reader = replace(client.scorer, tap_fit=None)

        async def ask(question):
            row = await answer_row(client, PLAN, question, 0.0)
            if row is None or row.confidence["signal"] != "tap":
                sys.exit("An answer got no score from the tap, so the run does not count.")
            return row, (await reader.score(row.request, row.answer)).score

        async def samples(row):
            drawn = await gather_or_cancel(another_sample(client, row.request, i + 1) for i in range(SAMPLES))
            return [sample.text if sample else "" for sample in drawn]

        rows, reads = zip(*await map_with_progress(ask, questions, 48, "Asking"), strict=True)
        answers = [row.answer for row in rows]
        return {
            "model": client.scorer.model.root,
            "answers": [answer.text for answer in answers],
            "samples": await map_with_progress(samples, rows[:SAMPLED], 16, "Sampling"),
            "logprobs": [[{"logprob": value} for value in [*a.logprobs, a.end_logprob]] for a in answers],
            "token_ids": [[answer.prompt_ids, answer.token_ids] for answer in answers],
            "right": [row.right for row in rows],
            "scores": {"tap": [row.score for row in rows], "read": reads},
            "no_answer": [row.confidence["reason"] == "no_answer" for row in rows],
        }


async def kept(name, find):
    if not (path := FOLDER / f"{name}.json").exists():
        path.write_text(json.dumps(await find()))
    return json.loads(path.read_text())


def comparison(labels, own, values):
    low, high = bootstrap_interval(
        lambda rows: auroc(labels[rows], own[rows]) - auroc(labels[rows], values[rows]),
        np.arange(len(labels)),
    )
    return (
        f"{len(labels)} answers, AUROC {auroc(labels, values):.3f}, behind by {low:.3f} to {high:.3f}; "
        f"calibrated ECE {ece(labels, calibrated(values, labels)):.3f}"
    )


async def main(path, adapter, *peers):
    job = await kept("answers", lambda: answered(Path(path), Path(adapter)))
    labels, own = np.array(job["right"]), np.array(job["scores"]["tap"])
    print(f"{labels.mean():.3f} of the answers are right, and {sum(job['no_answer'])} are no answer")
    for signal, scores in job["scores"].items():
        for count in (QUESTIONS, SAMPLED):
            right, some = labels[:count], np.array(scores[:count])
            print(f"Credence, {signal}: ECE {ece(right, some):.3f}; {comparison(right, own[:count], some)}")

    async def scores_of(name):
        async with peer(name) as run:
            return await run(job)

    for name in peers or ("uqlm", "polygraph"):
        for scorer, values in (await kept(name, lambda name=name: scores_of(name))).items():
            count = len(values)
            fair = np.where(job["no_answer"][:count], min(values), values)  # as Credence's rule does
            print(f"{name} {scorer}: {comparison(labels[:count], own[:count], fair)}")


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    asyncio.run(main(*sys.argv[1:]))
