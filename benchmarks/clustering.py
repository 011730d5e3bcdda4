"""Precision and recall of clustering on TriviaQA, for release 0.1.0 and for this code.

Usage: python benchmarks/clustering.py DATA_DIR [QUESTIONS] [FILE]

As in votes.py, the pairs of samples of which at least one is right are judged, and a pair is the same if both
are. Samples are kept in runs/clustering.sqlite, so a run can be resumed.
"""

import asyncio
import itertools
import sys
from pathlib import Path

import numpy as np

from credence.answers.embedder import Embedder
from credence.answers.equivalence import Clusters
from credence.answers.grading import is_right
from credence.answers.question import sample_questions
from credence.answers.reply import Reply
from credence.answers.wording import chat
from credence.concurrency import gather_or_cancel
from credence.data.files.loading import load_questions
from credence.data.run_store import RunStore
from credence.engines.selection import open_embedded
from credence.long_runs import map_with_progress
from released import released_verdicts

MODEL, SAMPLES = "HuggingFaceTB/SmolLM2-360M-Instruct", 8
RUN_FILE = Path("runs/clustering.sqlite")
PAIRS = list(itertools.combinations(range(SAMPLES), 2))


def requests_for(question):
    request = {"model": MODEL, "messages": chat("Answer in one sentence.", question.question)}
    return [
        request | {"temperature": 1.0, "seed": question.seed + i, "max_tokens": 64} for i in range(SAMPLES)
    ]


async def samples_of(questions):
    store = RunStore(RUN_FILE)
    if missing := [r for question in questions for r in requests_for(question) if not store.get_json(r)]:
        with open_embedded(MODEL) as engine:

            async def draw(request):
                store.put_json(request, {"text": (await engine.complete(request)).deltas[0].content or ""})

            await map_with_progress(draw, missing, 48, "samples")
    return [[store.get_json(request)["text"] for request in requests_for(question)] for question in questions]


async def agreements(embedder, job):
    """Whether each pair agrees. A pair is compared only if some grader finds one of the two right."""
    clusters = Clusters(job["messages"], embedder)
    gists = await gather_or_cancel(clusters.gist(Reply(text)) for text in job["replies"])
    wanted = job["any_right"]
    return [bool(wanted[i] or wanted[j]) and await clusters.agree(gists[i], gists[j]) for i, j in PAIRS]


def report(right, agree):
    """Precision and recall, with 95% intervals from resampling questions."""
    first, second = np.array(right)[:, np.array(PAIRS).T].swapaxes(0, 1)
    same, said = first & second, np.array(agree) & (first | second)
    counts = np.stack([(same & said).sum(1), said.sum(1), same.sum(1)], axis=1)
    drawn = counts[np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))].sum(1)
    parts = []
    for name, column in (("precision", 1), ("recall", 2)):
        low, high = np.quantile(drawn[:, 0] / np.maximum(drawn[:, column], 1), [0.025, 0.975])
        parts.append(f"{name} {counts[:, 0].sum() / counts[:, column].sum():.3f} ({low:.2f} to {high:.2f})")
    sizes = f"{(first | second).sum()} pairs, {same.sum()} the same, in {same.any(1).sum()} questions"
    return ", ".join([*parts, sizes])


async def main(data_dir, count="90", file="triviaqa.dev.jsonl"):
    questions = sample_questions(load_questions(Path(data_dir, file)), int(count))
    samples = await samples_of(questions)
    jobs = [
        {
            "question": question.model_dump(),
            "replies": texts,
            "messages": requests_for(question)[0]["messages"],
        }
        for question, texts in zip(questions, samples, strict=True)
    ]
    released = released_verdicts(jobs)
    grades = {
        "the rules of 0.1.0": [result["right"] for result in released],
        "today's rules": [
            [is_right(q, text) for text in texts] for q, texts in zip(questions, samples, strict=True)
        ],
    }
    any_right, embedder = np.any(list(grades.values()), axis=0), Embedder()
    current = await gather_or_cancel(
        agreements(embedder, job | {"any_right": row}) for job, row in zip(jobs, any_right, strict=True)
    )
    for name, right in grades.items():
        print(f"Graded by {name}")
        print("  release 0.1.0:", report(right, [result["agree"] for result in released]))
        print("  this code:", report(right, current))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
