"""How often the graders disagree with the model-labelled replies in grading_labels.jsonl.

Usage: python benchmarks/grading.py DATA_DIR [--show]
"""

import asyncio
import json
import sys
from functools import cache
from pathlib import Path

import numpy as np

from credence.answers.grading import is_right
from credence.answers.judge import Grader
from credence.answers.reply import Reply
from credence.concurrency import gather_or_cancel
from credence.data.files.loading import load_questions
from credence.hashing import digest
from released import released_verdicts

LABELS = Path(__file__).with_name("grading_labels.jsonl")


@cache
def questions_in(path):
    return {
        digest(question.question + (question.context or ""), 12): question
        for question in load_questions(path)
    }


async def main(data_dir, show=False):
    rows = [json.loads(line) for line in LABELS.read_bytes().splitlines()]
    cases = [(questions_in(Path(data_dir, row["file"]))[row["question"]], row["reply"]) for row in rows]
    jobs = [{"question": question.model_dump(), "replies": [reply]} for question, reply in cases]
    grader = Grader()
    grades = {
        "release 0.1.0": [result["right"][0] for result in released_verdicts(jobs)],
        "rules alone": [is_right(question, reply) for question, reply in cases],
        "rules and entailment": await gather_or_cancel(grader.grade(q, Reply(reply)) for q, reply in cases),
    }
    labels, files = (np.array([row[key] for row in rows]) for key in ("right", "file"))
    print(f"{len(rows)} replies, of which {labels.sum()} are labelled right")
    for name, graded in grades.items():
        missed = np.array(graded) != labels
        print(f"{name}: {missed.sum()} disagreements, {(missed & labels).sum()} of them on right replies")
        print("  " + ", ".join(f"{file} {missed[files == file].sum()}" for file in dict.fromkeys(files)))
        for index in np.flatnonzero(missed) if show else ():
            question, reply = cases[index]
            print(f"  {labels[index]}: {question.question} {question.answers[:3]} {reply!r}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], "--show" in sys.argv))
