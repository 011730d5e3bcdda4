"""Requests for Python and SQL. Only running a reply grades it, which `questions.grade_programs` does."""

import random

from credence.answers.question import Question
from credence.answers.wording import chat
from credence.engines.base import Json
from questions.public import PublicSets
from questions.wording import phrase


def python_questions(public: PublicSets, unseen: bool) -> list[Question]:
    return [question for question, _ in python_tasks(public, unseen)]


def sql_questions(public: PublicSets, unseen: bool) -> list[Question]:
    return [question for question, _ in sql_tasks(public, unseen)]


def python_tasks(public: PublicSets, unseen: bool) -> list[tuple[Question, Json]]:
    """Each with what `sandbox.py` needs to check a reply."""
    return [
        (
            _asked(phrase("python", random.Random(row["question"])), row["question"], "", "Python"),
            {"tests": "\n".join([row["setup"], *row["tests"]])},
        )
        for row in public.part("mbpp", unseen)
    ]


def sql_tasks(public: PublicSets, unseen: bool) -> list[tuple[Question, Json]]:
    databases = {row["id"]: row for row in public.rows("spider.databases")}
    tasks = []
    for row in public.part("spider", unseen):
        database = databases[row["database"]]
        question = _asked(
            phrase("sql", random.Random(row["sql"])), row["question"], database["schema"], "SQL"
        )
        check = {"script": database["script"], "sql": row["sql"], "ordered": row["ordered"]}
        check["schema"] = database["schema"]
        tasks.append((question.model_copy(update={"family": row["database"]}), check))
    return tasks


def _asked(wording: str, text: str, schema: str, language: str) -> Question:
    system, turn = (part.format(question=text, schema=schema) for part in wording.split("|"))
    return Question(question=turn, answers=[], labelled=False, messages=chat(system, turn), domain=language)
