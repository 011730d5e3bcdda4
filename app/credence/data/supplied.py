"""Answers to fit the supplied read-out on: a right one and plausible wrong ones, in the same wording."""

import random

from credence.answers.grading import is_right
from credence.answers.question import Question
from credence.data.neighbours import nearest_texts
from credence.data.source import Source

_NEIGHBOURS = 12
_WORDINGS = ("{}", "{}", "{}.", "The answer is {}.", "Answer: {}")
_OPTION_WORDINGS = ("{text}", "{label}. {text}", "The answer is {label}: {text}")


def with_supplied_answers(questions: list[Question], pool: list[Question], source: Source) -> list[Question]:
    """Each question once for each answer. `pool` lends the answers of similar questions as wrong ones."""
    near = nearest_texts([q.question for q in pool], [q.question for q in questions], _NEIGHBOURS)
    made = []
    for question, others in zip(questions, near, strict=True):
        rng = random.Random(question.seed)
        if question.reply is not None:
            made.append(question)
        elif question.choices:
            made += _options(question, source, rng)
        elif question.answers:
            guesses = [pool[index].answers[0] for index in others if pool[index].answers]
            wrong = [guess for guess in dict.fromkeys(guesses) if not is_right(question, guess)]
            wording = rng.choice(_WORDINGS)
            made += [
                question.model_copy(update={"reply": wording.format(answer), "right": index == 0})
                for index, answer in enumerate([question.answers[0], *wrong[: source.wrong_answers]])
            ]
    return made


def without_options(question: Question) -> Question:
    return question.remade(choices=[], task="short")


def _options(question: Question, source: Source, rng: random.Random) -> list[Question]:
    shown = source.show_options
    wording = rng.choice(_OPTION_WORDINGS) if shown else rng.choice(_WORDINGS).format("{text}")
    asked = question if shown else without_options(question)
    wrong = [option for option in question.choices if option.label not in question.answers]
    left_out = rng.sample(wrong, max(len(wrong) - source.wrong_answers, 0))
    return [
        asked.model_copy(update={"reply": wording.format(**dict(o)), "right": o.label in question.answers})
        for o in question.choices
        if o not in left_out
    ]
