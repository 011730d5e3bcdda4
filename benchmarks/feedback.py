"""What 300 grades from production do for the score, on sources that the adapter never saw.

Usage: python benchmarks/feedback.py DATA_DIR ADAPTER ROW...

A server with a store answers the questions, half of them greedily, and gets a grade for each answer.
`credence fit --from` then adapts the adapter, and both are measured on other questions of that row.
"""

import asyncio
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import SERVE, eval_client, server
from traffic_rows import CONCURRENCY, ROWS, answered, questions_in

from credence.adapter.format import load_adapter
from credence.answers.judge import open_grader
from credence.evaluation.client import reply_in
from credence.evaluation.metrics import auroc, ece
from credence.long_runs import map_with_progress

GRADES, TESTED = 300, 500


async def serve_and_grade(adapter, store, plan, questions):
    async with (
        open_grader(None, None) as grader,
        server(*SERVE, "--adapter", adapter, "--store", store) as (client, _),
    ):

        async def ask(question):
            reply = await client.call("chat/completions", plan.request(question, question.seed % 2))
            right = await grader.grade(question, reply_in(reply))
            await client.call("feedback", {"id": reply["id"], "right": right, "random": True})

        await map_with_progress(ask, questions, CONCURRENCY, "Grading")


async def figures(adapter, name, questions):
    async with eval_client(adapters=(adapter,)) as client:
        rows = [row for some in await answered(client, name, questions) for row in some]
    labels, scores = np.array([row.right for row in rows]), np.array([row.score for row in rows])
    calibrated = np.mean([row.confidence["calibrated"] for row in rows])
    return f"{auroc(labels, scores):.3f}, {ece(labels, scores):.3f}, {calibrated:.0%}"


async def measure(data, adapter, name, folder):
    questions = questions_in(name, data, TESTED + GRADES, load_adapter(adapter))
    tested, graded = questions[:TESTED], questions[TESTED:]
    await serve_and_grade(adapter, folder / "store", ROWS[name][0], graded)
    options = ["--from", adapter, "--data", folder / "store", "--run-file", folder / "run.sqlite"]
    start = time.perf_counter()
    fit = await asyncio.create_subprocess_exec(
        SERVE[0], "fit", *options, "--out", folder / "adapted", stdout=subprocess.DEVNULL
    )
    if await fit.wait():
        sys.exit("The fit failed.")
    seconds = time.perf_counter() - start
    before, after = [await figures(each, name, tested) for each in (adapter, folder / "adapted")]
    print(f"| {name} | {before} | {after} | {seconds:.0f} s |", flush=True)


async def main(data, adapter, *names):
    print("| Row | Before: AUROC, ECE, calibrated | After | The fit's time |")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            await measure(Path(data), Path(adapter), name, Path(folder))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
