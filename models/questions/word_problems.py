"""Generated word problems of one to four steps, so that fitting sees worked answers of both kinds."""

import random
from collections.abc import Iterator
from typing import Any

from credence.answers.question import Question
from questions.wording import distinct, templates

_LARGEST_OPERANDS = (9, 12, 20, 20, 50, 50, 99, 99, 400, 2000)
_ASIDE_SHARE = 0.08


def word_problems(count: int, wordings: str = "word_problems.toml") -> list[Question]:
    """Distinct problems in a fixed order. A larger count only adds to them."""
    return distinct(_problems(templates(wordings), random.Random(0)), count, by_text=True)


def _problems(texts: dict[str, Any], rng: random.Random) -> Iterator[Question]:
    wordings = [(shape, wording) for shape, some in texts["wordings"].items() for wording in some]
    while True:
        shape, wording = rng.choice(wordings)
        *numbers, result = (f"{round(number, 2):.10g}" for number in _shapes(rng)[shape])
        if rng.random() < _ASIDE_SHARE:
            wording = wording.replace(". ", f". {rng.choice(texts['asides'])} ", 1)
        name, other = rng.sample(texts["names"].split(), 2)
        words = {"name": name, "other": other, "things": rng.choice(texts["things"].split())}
        text = wording.format(e=rng.randint(3, 40), **words, **dict(zip("abcd", numbers, strict=False)))
        yield Question(question=text, answers=[result], task="math")


def _shapes(rng: random.Random) -> dict[str, tuple[float, ...]]:
    """For each shape, the numbers that its wordings show and then the answer, which is never negative."""
    largest = rng.choice(_LARGEST_OPERANDS)
    x, y, z = (rng.randint(2, largest) for _ in range(3))
    m, n = (rng.randint(2, min(largest, 12)) for _ in range(2))
    part = rng.randint(1, x)
    u, v = (rng.randint(1, 10 * min(largest, 50)) / rng.choice((10, 100)) for _ in range(2))
    percent, whole = rng.choice((5, 10, 15, 20, 25, 30, 40, 50, 75)), 20 * rng.randint(1, min(largest, 40))
    share = max(x * m // n - 1, 1) if x * m > n else 0
    return {
        "a+b": (x, y, x + y),
        "a-b": (x + y, y, x),
        "a*b": (x, m, x * m),
        "a/b": (x * m, m, x),
        "decimal a+b": (u, v, u + v),
        "decimal a-b": (u + v, v, u),
        "decimal a*b": (u, m, u * m),
        "a+b+c": (x, y, z, x + y + z),
        "a+b-c": (x, y, part, x + y - part),
        "a-b-c": (x + y + z, y, z, x),
        "a*b+c": (x, m, y, x * m + y),
        "a*b-c": (x, m, part, x * m - part),
        "(a-b)*c": (x + n, n, m, x * m),
        "(a+b)*c": (x, y, m, (x + y) * m),
        "(a+b)/c": (x * m - part, part, m, x),
        "(a-b)/c": (n * m + y, y, m, n),
        "a-b*c": (x + m * n, m, n, x),
        "a*b*c": (x, m, n, x * m * n),
        "a/b*c": (x * m, m, n, x * n),
        "a% of b": (percent, whole, percent * whole / 100),
        "b less a%": (percent, whole, whole - percent * whole / 100),
        "(a+b)/2": (2 * x + y, y, x + y),
        "a+a*b": (x, m, x + x * m),
        "a+a+b": (x, y, 2 * x + y),
        "a*b+c*d": (x, m, y, n, x * m + y * n),
        "(a+b-c)*d": (x, y, part, m, (x + y - part) * m),
        "(a*b-c)/d": (x, m, x * m - share * n, n, share),
        "a+a*b+a*b-c": (x, m, part, x + 2 * x * m - part),
    }
