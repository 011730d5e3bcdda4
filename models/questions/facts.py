"""The everyday questions of templates/facts.toml."""

import random
import re
from collections.abc import Iterator

from credence.answers.question import Question
from questions.wording import templates


def fact_families() -> Iterator[tuple[list[str], dict[str, list[str]]]]:
    """Each family's wordings, and the accepted answers for each of its subjects."""
    for family in templates("facts.toml")["families"]:
        facts = (fact.split("=") for fact in re.split(r"; |\n", family["facts"].strip()))
        yield family["wordings"], {subject: answers.split("|") for subject, answers in facts}


def fact_questions() -> list[Question]:
    return [
        Question(question=random.Random(subject).choice(wordings).format(subject), answers=answers)
        for wordings, facts in fact_families()
        for subject, answers in facts.items()
    ]
