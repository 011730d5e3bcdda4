"""Generated sums, bare or in a sentence, so that fitting sees questions that a model mostly gets right."""

import random
from collections.abc import Iterator

from credence.answers.question import Question
from questions.wording import distinct

_NAMES = "Ana Ben Chloe Dev Elif Femi Greta Hugo Ines Jun Kofi Lena Mateo Noor Omar Priya".split()
_THINGS = "apples books coins stamps marbles pencils cards eggs shells stickers tickets plums".split()
_LARGEST_OPERANDS = (9, 9, 20, 20, 50, 99, 99, 500, 999)
_FRAMES = ("What is {}?", "Calculate {}.", "{} = ?", "Work out {}.", "How much is {}?", "what's {}")
_SUMS = {
    "add": ("{a} + {b}", "{a} plus {b}", "the sum of {a} and {b}"),
    "subtract": ("{a} - {b}", "{a} minus {b}", "{b} subtracted from {a}"),
    "multiply": ("{a} * {b}", "{a} times {b}", "{a} x {b}", "the product of {a} and {b}"),
    "divide": ("{a} / {b}", "{a} divided by {b}"),
    "two steps": ("{a} + {b} - {c}", "{a} plus {b}, minus {c}"),
}
_STORIES = {
    "add": (
        "{name} has {a} {things} and gets {b} more. How many {things} does {name} have now?",
        "One box holds {a} {things} and another holds {b}. How many are there in all?",
        "After giving away {b} {things}, {name} has {a} left. How many were there at first?",
    ),
    "subtract": (
        "{name} had {a} {things} and lost {b}. How many are left?",
        "{name} needs {a} {things} and already has {b}. How many more are needed?",
        "A shop had {a} {things}. By evening {b} were left. How many were sold?",
    ),
    "multiply": (
        "{name} buys {a} packs with {b} {things} in each. How many {things} is that?",
        "{name} earns ${b} an hour. How many dollars does {name} earn in {a} hours?",
    ),
    "divide": (
        "{name} shares {a} {things} equally among {b} friends. How many does each get?",
        "{a} {things} are packed in bags of {b}. How many bags are filled?",
    ),
    "two steps": (
        "{name} has {a} {things}, finds {b} more, then gives away {c}. How many are left?",
        "A bus has {a} passengers. At a stop {b} get on and {c} get off. How many are on the bus?",
    ),
}


def arithmetic_questions(count: int) -> list[Question]:
    """Distinct problems in a fixed order. A larger count only adds to them."""
    return distinct(_problems(random.Random(0)), count, by_text=True)


def _problems(rng: random.Random) -> Iterator[Question]:
    while True:
        operation = rng.choice(list(_SUMS))
        largest = rng.choice(_LARGEST_OPERANDS)
        x, y = rng.randint(2, largest), rng.randint(2, largest)
        factor = rng.randint(2, min(largest, 12))
        taken = rng.randint(2, x)
        a, b, result = {
            "add": (x, y, x + y),
            "subtract": (x + y, y, x),
            "multiply": (x, factor, x * factor),
            "divide": (x * factor, factor, x),
            "two steps": (x, y, x + y - taken),
        }[operation]
        if rng.random() < 0.6:
            wording = rng.choice(_FRAMES).format(rng.choice(_SUMS[operation]))
        else:
            wording = rng.choice(_STORIES[operation])
        text = wording.format(a=a, b=b, c=taken, name=rng.choice(_NAMES), things=rng.choice(_THINGS))
        yield Question(question=text, answers=[str(result)], task="math")
