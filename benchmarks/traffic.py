"""The score on each kind of traffic, through the HTTP API, on questions that the fit never saw.

Usage: python benchmarks/traffic.py DATA_DIR ADAPTER QUESTIONS [ROW]...

Replies are kept in runs/eval.sqlite, and written beside their scores to runs/traffic.jsonl. A reply that is
no answer scores 0, so it counts as 0 for the logprob signals too. Programs are run, as
`questions.grade_programs` runs them.
"""

import asyncio
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import ROOT, eval_client
from traffic_rows import CONCURRENCY, ROWS, answered, questions_in, running_programs

from credence.data.files.loading import load_questions
from credence.data.files.tables import Layout
from credence.evaluation.client import EvalRequests
from credence.evaluation.intervals import score_metrics
from credence.evaluation.summary import logprob_signals
from credence.long_runs import map_with_progress
from credence.scoring.json_fields import find_fields

NO_RIGHT_ANSWER = "No right answer"


def line(name, labels, scores, groups, baselines, remark=""):
    found = score_metrics(labels, scores, baselines, groups)
    cells = [f"{found['accuracy']:.0%}", *(f"{found[key] or 0:.3f}" for key in ("auroc", "gain", "ece"))]
    low, high = (end or 0 for end in found["auroc_interval"])
    cells += [f"{low:.2f} to {high:.2f}", f"{found['mean_score']:.2f}"]
    print(f"| {name} | {len(labels)} | {' | '.join(cells)} | {remark}", flush=True)


def report(name, rows):
    labels, scores = np.array([r.right for r in rows]), np.array([r.score for r in rows])
    backed = np.array([row.confidence["calibrated"] for row in rows])
    remark = f"{backed.mean():.0%} | {(backed & ((scores > 0.5) == labels)).mean():.0%} |"
    line(name, labels, scores, np.array([row.question.group for row in rows]), logprob_signals(rows), remark)
    if fields := [(*field, row.question.group) for row in rows for field in row.fields]:
        right, own, lowest, mean, groups = map(np.array, zip(*fields, strict=True))
        line(f"{name}, fields", right, own, groups, {"lowest": lowest, "mean": mean})


def with_field_baselines(row):
    """Each field's grade and score, and then its tokens' lowest and mean probability."""
    scored = row.confidence.get("fields") or {}
    leaves = [f for pointer, f in find_fields(row.answer).items() if f and scored.get(pointer) is not None]
    spans = [row.answer.logprobs[leaf.first_token : leaf.tokens] for leaf in leaves]
    pairs = zip(row.fields, spans, strict=True)
    return replace(row, fields=[(*field, np.exp(min(span)), np.exp(np.mean(span))) for field, span in pairs])


async def measure(client, name, data, count, log):
    found = await answered(client, name, questions_in(name, data, count, client.scorer.adapter))
    for label, plain in zip(("greedy", "sampled"), found, strict=True):
        rows = [with_field_baselines(row) for row in plain]
        report(f"{name}, {label}", rows)
        for row in rows:
            asked = {"row": f"{name}, {label}", "question": row.question.question, "right": row.right}
            asked |= {"answers": row.question.answers, "reply": str(row.answer.reply)}
            print(json.dumps(asked | row.confidence), file=log, flush=True)


async def measure_scope(client):
    requests = load_questions(ROOT / "benchmarks/no_right_answer.jsonl", Layout(labelled=False))

    async def is_calibrated(question):
        # The scope test looks at the prompt alone, so two tokens show what it says.
        reply = await client.chat(EvalRequests(max_tokens=2).request(question, 0.0), segments="none")
        return reply["choices"][0]["confidence"]["reason"] != "out_of_scope"

    found = np.array(await map_with_progress(is_calibrated, requests, CONCURRENCY, NO_RIGHT_ANSWER))
    families = np.array([request.domain for request in requests])
    for family in dict.fromkeys(families):
        print(f"{family}: {(~found[families == family]).sum()} of {(families == family).sum()} out of scope")


async def main(data, adapter, count, *names):
    data = Path(data)
    print("| Row | Answers | Right | AUROC | Gain | ECE | AUROC, 95% | Mean | Calibrated | Right side |")
    async with eval_client(adapters=(Path(adapter),)) as client:
        client = running_programs(client, data)
        with Path("runs/traffic.jsonl").open("a") as log:  # noqa: ASYNC230
            for name in names or [*ROWS, NO_RIGHT_ANSWER]:
                await (
                    measure(client, name, data, int(count), log) if name in ROWS else measure_scope(client)
                )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
