"""The requests of models/out_of_scope.toml, which a score must not be trusted on."""

import random
import re
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from credence.answers.question import Question, first_distinct
from credence.shipped import shipped_texts


def out_of_scope_requests(count: int, file: str | Path = "out_of_scope.toml") -> list[Question]:
    """Distinct requests in a fixed order, each with its family as `domain`."""
    texts, rng = shipped_texts(file), random.Random(0)

    def endless() -> Iterator[Question]:
        for family, wordings in cycle(texts["families"].items()):
            text = re.sub(
                r"\{(\w+)\}", lambda slot: rng.choice(texts["fillers"][slot[1]]), rng.choice(wordings)
            )
            yield Question(question=text, answers=[], labelled=False, domain=family)

    return first_distinct(endless(), count)
