"""Has a model write Python and SQL, runs what it wrote, and saves the graded replies for `credence fit`.

Usage, in models/: python -m questions.grade_programs MODEL DATA_DIR [--engine-url URL] [--limit N]

It writes to DATA_DIR/graded/MODEL. The model's code runs with limits on time, memory and files, but with
your rights, so use a container or a machine that holds nothing of value.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from credence.answers.question import Question, sample_questions
from credence.answers.thoughts import without_thoughts
from credence.data.collector import Collector
from credence.data.run_store import RunStore
from credence.engines.base import Json
from credence.engines.selection import open_engines
from credence.files import write_atomically
from credence.long_runs import map_with_progress
from credence.scoring.matching import served_models
from credence.settings import EngineSettings
from questions import sandbox
from questions.programs import python_tasks, sql_tasks
from questions.public import PublicSets

MAX_TOKENS = 384
_SECONDS, _CONCURRENCY = 30, 64
_FENCED = re.compile(r"```\w*[ \t]*\n(.*?)(?:```|\Z)", re.DOTALL)


def passes(reply: str, check: Json) -> bool:
    """Whether the first block of code in a reply, or else all of it, is right."""
    text = without_thoughts(reply)
    program = fenced[1] if (fenced := _FENCED.search(text)) else text.strip().strip("`")
    with tempfile.TemporaryDirectory() as folder, suppress(subprocess.TimeoutExpired):
        done = subprocess.run(
            [sys.executable, "-I", "-S", sandbox.__file__],
            input=json.dumps(check | {"program": program}).encode(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env={},
            timeout=_SECONDS,
        )
        return done.returncode == sandbox.PASSED
    return False


async def graded_rows(collector: Collector, tasks: list[tuple[Question, Json]], sampling: Json) -> str:
    async def rows(task: tuple[Question, Json]) -> str:
        question, check = task
        request = {"messages": question.messages, "max_tokens": MAX_TOKENS, "seed": question.seed}
        lines = ""
        # A logged reply counts as finished, so one that was cut is left out.
        for answer in await collector.generations(request | sampling, "the programs"):
            if answer.text.strip() and not answer.truncated:
                right = await asyncio.to_thread(passes, answer.text, check)
                row = {"messages": question.messages, "reply": answer.text, "right": right}
                # As its context, a database keeps its questions on one side of a split.
                lines += json.dumps(row | {"domain": question.domain, "context": check.get("schema")}) + "\n"
        return lines

    return "".join(await map_with_progress(rows, tasks, _CONCURRENCY, "Writing programs"))


async def main(model: str, data_dir: str, engine_url: list[str], limit: int | None) -> None:
    public, folder = PublicSets(Path(data_dir)), Path(data_dir, "graded", model)
    async with open_engines(EngineSettings(model=model, urls=tuple(engine_url))) as [engine, *_]:
        with closing(RunStore(folder / "run.sqlite")) as store:
            collector = Collector(engine, (await served_models(engine, model))[0], store)

            async def write(name: str, tasks: list[tuple[Question, Json]], temperature: float) -> None:
                rows = await graded_rows(collector, tasks, {"temperature": temperature})
                write_atomically(folder / f"{name}.{'sampled' if temperature else 'greedy'}.jsonl", rows)

            for name, tasks in {"python": python_tasks, "sql": sql_tasks}.items():
                every = tasks(public, False)
                wanted = {question.identity for question in sample_questions((q for q, _ in every), limit)}
                chosen = [task for task in every if task[0].identity in wanted]
                await asyncio.gather(*(write(name, chosen, t) for t in (0.0, 1.0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data_dir")
    parser.add_argument("--engine-url", action="append", default=[])
    parser.add_argument("--limit", type=int, help="The most questions of each language.")
    asyncio.run(main(**vars(parser.parse_args())))
