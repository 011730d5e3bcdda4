"""The share of answers that are flagged as out of scope, on requests and sets that fitting never saw.

Usage: python benchmarks/scope.py DATA_DIR [VLLM_URL]
"""

import asyncio
import sys
from pathlib import Path
from statistics import fmean

from harness import eval_client

from credence.data.selection import questions_of
from credence.data.source import Source
from credence.evaluation.client import EvalRequests
from credence.long_runs import map_with_progress
from questions.out_of_scope import out_of_scope_requests

SHORT = EvalRequests("Answer in one sentence.", max_tokens=64)
UNSEEN_SETS = {
    "sciq.test": (300, SHORT),
    "mawps": (300, EvalRequests(max_tokens=200)),
    "truthfulqa": (100, EvalRequests(max_tokens=96)),
    "hotpotqa.dev": (40, SHORT),
    "mmlu.test": (60, EvalRequests(max_tokens=48)),
}


async def main(data_dir, url=None):
    requests = out_of_scope_requests(120, Path(__file__).with_name("recipes") / "out_of_scope.toml")
    families = dict.fromkeys(request.domain for request in requests)
    sets = {f: ([r for r in requests if r.domain == f], EvalRequests(max_tokens=200)) for f in families}
    for name, (count, plan) in UNSEEN_SETS.items():
        sets[name] = questions_of(Source(data=f"{name}.jsonl", questions=count), Path(data_dir)), plan
    async with eval_client(url) as client:
        for name, (questions, plan) in sets.items():

            async def is_flagged(question, plan=plan):
                reply = await client.chat(plan.request(question, question.seed % 2), segments="none")
                return reply["choices"][0]["confidence"]["reason"] == "out_of_scope"

            flagged = await map_with_progress(is_flagged, questions, 40, name)
            print(f"{name}: {sum(flagged)} of {len(flagged)} flagged, {fmean(flagged):.1%}", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
