"""The everyday questions of models/facts.toml."""

import random
import re

from credence.answers.question import Question
from credence.shipped import shipped_texts


def fact_questions() -> list[Question]:
    """Each fact is asked once, so that none lands on two sides of a split."""
    questions = []
    for family in shipped_texts("facts.toml")["families"]:
        for fact in re.split(r"; |\n", family["facts"].strip()):
            subject, answers = fact.split("=")
            wording = random.Random(subject).choice(family["wordings"])
            questions.append(Question(question=wording.format(subject), answers=answers.split("|")))
    return questions
