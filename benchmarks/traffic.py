"""The score on each kind of traffic, through the HTTP API, on questions that the fit never saw.

Usage: python benchmarks/traffic.py DATA_DIR ADAPTER QUESTIONS [ROW]...

Replies are kept in runs/eval.sqlite, and written beside their scores to runs/traffic.jsonl. A reply that is
no answer scores 0, so it counts as 0 for the logprob signals too. Programs are run, as
`questions.grade_programs` runs them.
"""

import asyncio
import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from harness import ROOT, eval_client

from credence.data.files.loading import load_questions
from credence.data.files.tables import Layout
from credence.data.selection import load_source, unseen_questions
from credence.data.source import GENERATED, Source
from credence.evaluation.client import EvalRequests, answer_row
from credence.evaluation.intervals import score_metrics
from credence.evaluation.summary import logprob_signals
from credence.long_runs import map_with_progress
from credence.scoring.json_fields import find_fields

sys.path.append(str(ROOT / "models"))
from questions.grade_programs import passes
from questions.programs import python_tasks, sql_tasks
from questions.public import PublicSets

SHORT, LONG = EvalRequests("Answer in one sentence.", max_tokens=96), EvalRequests(max_tokens=384)
CONCURRENCY = 32
ROWS = {
    "TriviaQA": (SHORT, "triviaqa.dev.jsonl"),
    "GSM8K": (LONG, "gsm8k.test.jsonl"),
    "Retrieval": (LONG, "generated:retrieval-unseen"),
    "Tool calls": (LONG, "generated:bfcl-unseen"),
    "Classification": (LONG, "generated:clinc150-unseen"),
    "Conversations": (LONG, "generated:quac-unseen", "generated:follow-ups-unseen"),
    "Other languages": (LONG, "generated:xquad-unseen"),
    "Python": (LONG, "generated:python-unseen"),
    "SQL": (LONG, "generated:sql-unseen"),
    "Yes or no": (LONG, "generated:boolq-unseen"),
    "JSON": (LONG, "generated:extraction-unseen"),
    # No recipe has these sources.
    "SciQ": (SHORT, "sciq.test.jsonl"),
    "MAWPS": (LONG, "mawps.jsonl"),
    "HotpotQA": (SHORT, "hotpotqa.dev.jsonl"),
    "StrategyQA": (LONG, "generated:strategyqa-unseen"),
    "Banking77": (LONG, "generated:banking77-unseen"),
    "Help desk": (LONG, str(ROOT / "benchmarks/help_desk.jsonl")),
}
NO_RIGHT_ANSWER = "No right answer"


@dataclass(frozen=True)
class ProgramGrader:
    """Runs the replies that are programs, and leaves the rest to the usual grader."""

    usual: object
    checks: dict

    async def grade(self, question, reply):
        if check := self.checks.get(question.identity):
            return await asyncio.to_thread(passes, reply.text, check)
        return await self.usual.grade(question, reply)


def line(name, labels, scores, groups, baselines, remark=""):
    found = score_metrics(labels, scores, baselines, groups)
    cells = [f"{found['accuracy']:.0%}", *(f"{found[key] or 0:.3f}" for key in ("auroc", "gain", "ece"))]
    low, high = (end or 0 for end in found["auroc_interval"])
    cells += [f"{low:.2f} to {high:.2f}", f"{found['mean_score']:.2f}"]
    print(f"| {name} | {len(labels)} | {' | '.join(cells)} | {remark}", flush=True)


def report(name, rows):
    labels, scores = np.array([r.right for r in rows]), np.array([r.score for r in rows])
    answered = np.array([row.confidence["reason"] != "no_answer" for row in rows])
    backed = np.array([row.confidence["calibrated"] for row in rows])
    remark = f"{backed.mean():.0%} | {(backed & ((scores > 0.5) == labels)).mean():.0%} |"
    baselines = {signal: values * answered for signal, values in logprob_signals(rows).items()}
    line(name, labels, scores, np.array([row.question.group for row in rows]), baselines, remark)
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
    plan, *files = ROWS[name]
    seen, questions = set(client.scorer.adapter.seen_questions.split()), []
    for file in files:
        source = Source(data=file, questions=count)
        # Generated test sets share no family with the recipe, though a wording such as "And Peru?" recurs.
        found = load_source(source, data)
        questions += found[:count] if file.startswith(GENERATED) else unseen_questions(found, source, seen)

    async def ask(question):
        return await asyncio.gather(*(answer_row(client, plan, question, t) for t in (0.0, 1.0)))

    answered = await map_with_progress(ask, questions, CONCURRENCY, name)
    for label, rows in zip(("greedy", "sampled"), zip(*answered, strict=True), strict=True):
        rows = [with_field_baselines(row) for row in rows if row]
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
    data, public = Path(data), PublicSets(Path(data))
    checks = {q.identity: check for q, check in python_tasks(public, True) + sql_tasks(public, True)}
    print("| Row | Answers | Right | AUROC | Gain | ECE | AUROC, 95% | Mean | Calibrated | Right side |")
    async with eval_client(adapters=(Path(adapter),)) as client:
        client = replace(client, grader=ProgramGrader(client.grader, checks))
        with Path("runs/traffic.jsonl").open("a") as log:  # noqa: ASYNC230
            for name in names or [*ROWS, NO_RIGHT_ANSWER]:
                await (
                    measure(client, name, data, int(count), log) if name in ROWS else measure_scope(client)
                )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
