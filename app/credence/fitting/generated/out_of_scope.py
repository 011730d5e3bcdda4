"""The requests of models/out_of_scope.toml, which a score must not be trusted on."""

import random
import re
import tomllib
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from credence.fitting.questions import Question, first_distinct
from credence.shipped import RECIPES


def out_of_scope_requests(count: int, path: Path = RECIPES / "out_of_scope.toml") -> list[Question]:
    """Distinct requests in a fixed order, each with its family as `domain`."""
    texts, rng = tomllib.loads(path.read_text(encoding="utf-8")), random.Random(0)

    def endless() -> Iterator[Question]:
        for family, wordings in cycle(texts["families"].items()):
            text = re.sub(
                r"\{(\w+)\}", lambda slot: rng.choice(texts["fillers"][slot[1]]), rng.choice(wordings)
            )
            yield Question(question=text, answers=[], labelled=False, domain=family)

    return first_distinct(endless(), count)
