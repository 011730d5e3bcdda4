"""The share of mixed traffic that must go to a larger model to close 90% of the gap in accuracy.

Usage: python benchmarks/escalation.py DATA_DIR ADAPTER LARGER_MODEL QUESTIONS [ROW]...

Each row gives so many questions, which both models answer greedily.
"""

import asyncio
import sys
from functools import partial
from pathlib import Path

import numpy as np
from harness import eval_client
from traffic_rows import CONCURRENCY, ROWS, answered, questions_in, running_programs

from credence.evaluation.escalation import is_larger_right, summarise_escalation
from credence.long_runs import map_with_progress
from credence.settings import EngineSettings


async def main(data, adapter, model, count, *names):
    data, rows, larger = Path(data), [], []
    async with eval_client(adapters=(Path(adapter),), escalation=EngineSettings(model)) as client:
        client = running_programs(client, data)
        for name in names or ROWS:
            questions = questions_in(name, data, int(count), client.scorer.adapter)
            [own] = await answered(client, name, questions, [0.0])
            right = await map_with_progress(partial(is_larger_right, client), own, CONCURRENCY, model)
            print(
                f"{name}: {np.mean([r.right for r in own]):.0%} right, and {np.mean(right):.0%}", flush=True
            )
            rows, larger = rows + own, larger + right
    found = summarise_escalation(rows, np.array(larger), None)
    print(f"{len(rows)} answers: {np.mean([r.right for r in rows]):.1%} right, and {np.mean(larger):.1%}")
    for signal, needed in found["needed"].items():
        print(f"{signal} reaches {found['wanted_accuracy']:.1%} with {needed}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
