"""The kinds of traffic that the benchmarks ask, each with questions that no shipped adapter was fitted on."""

import asyncio
import sys
from dataclasses import dataclass, replace

from harness import ROOT

from credence.data.selection import load_source, unseen_questions
from credence.data.source import GENERATED, Source
from credence.evaluation.client import EvalRequests, answer_row
from credence.long_runs import map_with_progress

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


@dataclass(frozen=True)
class ProgramGrader:
    """Runs the replies that are programs, and leaves the rest to the usual grader."""

    usual: object
    checks: dict
    judge = True  # it grades replies that have no accepted answer

    async def grade(self, question, reply):
        if check := self.checks.get(question.identity):
            return await asyncio.to_thread(passes, reply.text, check)
        return await self.usual.grade(question, reply)


def running_programs(client, data):
    public = PublicSets(data)
    checks = {q.identity: check for q, check in python_tasks(public, True) + sql_tasks(public, True)}
    return replace(client, grader=ProgramGrader(client.grader, checks))


def questions_in(name, data, count, adapter):
    _, *files = ROWS[name]
    seen, questions = set(adapter.seen_questions.split()), []
    for place, file in enumerate(files):
        source = Source(data=file, questions=(count - len(questions)) // (len(files) - place))
        # Generated test sets share no family with the recipe, though a wording such as "And Peru?" recurs.
        found = load_source(source, data)
        is_generated = file.startswith(GENERATED)
        questions += found[: source.questions] if is_generated else unseen_questions(found, source, seen)
    return questions


async def answered(client, name, questions, temperatures=(0.0, 1.0)):
    """The graded answers at each temperature."""

    async def ask(question):
        return await asyncio.gather(*(answer_row(client, ROWS[name][0], question, t) for t in temperatures))

    found = await map_with_progress(ask, questions, CONCURRENCY, name)
    return [[row for row in rows if row] for rows in zip(*found, strict=True)]
