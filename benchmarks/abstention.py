"""The error among the answers that `max_error: 0.2` lets through, on a mix that is about half right.

Usage: python benchmarks/abstention.py DATA_DIR [VLLM_URL]
"""

import asyncio
import sys
from pathlib import Path

import numpy as np
from harness import eval_client

from credence.answers.grading import is_right
from credence.answers.question import sample_questions
from credence.data.files.loading import load_questions
from credence.data.generated.arithmetic import arithmetic_questions
from credence.evaluation.client import EvalRequests, unseen
from credence.long_runs import map_with_progress

QUESTIONS, MAX_ERROR = 400, 0.2


def report(name, outcomes):
    right, given = np.array(outcomes).T
    error = f"{1 - right[given].mean():.3f}" if given.any() else "none"
    print(
        f"{name}: {right.mean():.3f} right; {given.mean():.3f} answered ({given.sum()}), with error {error}"
    )


async def main(data_dir, url=None):
    sets = {
        "MAWPS": (load_questions(Path(data_dir, "mawps.jsonl")), EvalRequests(max_tokens=200)),
        "SQuAD dev": (
            load_questions(Path(data_dir, "squad.dev.jsonl")),
            EvalRequests("Answer in one sentence.", max_tokens=64),
        ),
        "generated sums": (arithmetic_questions(2000)[1500:], EvalRequests(max_tokens=96)),
    }
    everything = []
    async with eval_client(url) as client:
        for name, (questions, plan) in sets.items():

            async def ask(question, plan=plan):
                """A withheld answer cannot be graded, so each question is also asked without the bound."""
                request = plan.request(question, 0.0)
                free = await client.chat(request, segments="none")
                bounded = await client.chat(request, segments="none", max_error=MAX_ERROR)
                text = free["choices"][0]["message"]["content"]
                return is_right(question, text), not bounded["choices"][0]["confidence"]["abstained"]

            chosen = sample_questions(unseen(questions, client.scorer.adapter, name), QUESTIONS)
            outcomes = await map_with_progress(ask, chosen, 24, name)
            report(name, outcomes)
            everything += outcomes
    report("all", everything)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
