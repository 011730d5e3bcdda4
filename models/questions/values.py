"""Invented names, dates, codes and amounts, by their kind."""

import random
import string
from typing import Any

from questions.wording import templates

JSON_TYPES = {"count": "integer", "small": "integer", "amount": "number"}


def invented(kind: str, rng: random.Random) -> Any:
    """A kind is one of those below, a list of words in templates/extraction.toml, or choices as `a/b/c`."""

    def word(name: str) -> str:
        return str(rng.choice(templates("extraction.toml")["values"][name].split()))

    match kind:
        case "person":
            return f"{word('first')} {word('last')}"
        case "company":
            return f"{word('brand')} {word('trade')}"
        case "email":
            return f"{word('first')}.{word('last')}@example.com".lower()
        case "date":
            month, day = rng.randint(1, 12), rng.randint(1, 28)
            return f"{rng.randint(2020, 2029)}-{month:02}-{day:02}"
        case "time":
            return f"{rng.randint(10, 19)}:{rng.choice(('00', '15', '30', '45'))}"
        case "code":
            return f"{''.join(rng.choices(string.ascii_uppercase, k=2))}-{rng.randint(100, 9999)}"
        case "phone":
            return f"555-01{rng.randint(10, 99)}"
        case "count":
            return rng.randint(2, 80)
        case "small":
            return rng.randint(2, 12)
        case "amount":
            return rng.choice((rng.randint(10, 900), rng.randint(100, 9000) / 10))
    return rng.choice(kind.split("/")) if "/" in kind else word(kind)
