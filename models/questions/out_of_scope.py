"""The requests of templates/out_of_scope.toml, which a score must not be trusted on."""

import random
from collections.abc import Iterator
from itertools import cycle

from credence.answers.question import Question
from questions.wording import as_typed, distinct, filled, in_service, templates


def out_of_scope_requests(count: int) -> list[Question]:
    """Distinct requests in a fixed order, each with its family as `domain`.

    They are typed and framed as questions are, so that only what they ask for tells them apart.
    """
    texts, rng = templates("out_of_scope.toml"), random.Random(0)

    def endless() -> Iterator[Question]:
        for family, wordings in cycle(texts["families"].items()):
            wording = rng.choice(wordings)
            text = filled(wording, texts["fillers"], rng)
            text = as_typed(text, rng) if len(text) > 30 and family != "other languages" else text
            messages = in_service(text, rng) if rng.random() < 0.6 else []
            yield Question(
                question=text, answers=[], labelled=False, domain=family, messages=messages, family=wording
            )

    return distinct(endless(), count, by_text=True)
