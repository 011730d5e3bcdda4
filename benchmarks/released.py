"""Running the grader and the clustering of release 0.1.0, as baselines."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

COMMIT = "74bf76e"
_PROGRAM = """
import asyncio, itertools, json, sys
from credence.questions.grading import is_right
from credence.questions.question import Question
from credence.sampling.embedder import Embedder
from credence.sampling.sameness import Clusters, same_answer

async def run(embedder, question, replies, messages=None):
    result = {"right": [is_right(Question(**question), reply) for reply in replies]}
    if messages:
        clusters = Clusters(messages, embedder)
        claims = await asyncio.gather(*(clusters.claim({"content": reply}) for reply in replies))
        result["agree"] = [bool(same_answer(a, b)) for a, b in itertools.combinations(claims, 2)]
    return result

async def main():
    embedder = Embedder()
    print(json.dumps(await asyncio.gather(*(run(embedder, **job) for job in json.load(sys.stdin)))))

asyncio.run(main())
"""


def released_verdicts(jobs):
    """Which of each job's `replies` are `right`, and, given `messages`, which pairs of them `agree`."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", COMMIT, "app"], cwd=Path(__file__).parent.parent)
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        variables = os.environ | {"PYTHONPATH": f"{folder}/app"}
        command = [sys.executable, "-c", _PROGRAM]
        return json.loads(subprocess.check_output(command, input=json.dumps(jobs), env=variables, text=True))
