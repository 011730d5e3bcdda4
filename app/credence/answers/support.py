"""Whether a reference supports a sentence, by an entailment model."""

import math
import re
import textwrap
from collections import Counter
from functools import lru_cache

import sentencex  # type: ignore[import-untyped]

from credence.answers.entailment import EntailmentModel
from credence.answers.llm_judge import Verdicts
from credence.answers.question import Question
from credence.answers.words import plain_words
from credence.engines.base import message_text

# It reads premises of several sentences, which the small model that compares answers does not.
SUPPORT = EntailmentModel("MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli")

_PREMISE_CHARACTERS, _PART_CHARACTERS, _OPENING_CHARACTERS = 400, 400, 80
_LEAST_ENTAILMENT, _LEAST_CONTRADICTION = 0.5, 0.5
_ATTRIBUTION = re.compile(
    r"^(?:[-*+•]|\d+[.)])\s+|\*\*|^(?:according to|based on) the [\w ]{1,30}, |"
    r"^the (?:\w+ )?(?:text|passage|document|article|context) "
    r"(?:\w+ )?(?:says|states|mentions|notes|explains) that ",
    re.IGNORECASE,
)


def reference_of(question: Question) -> str:
    """The sources that a request supplies, and the reference texts that come with it."""
    given = question.passages or list(filter(None, [question.context]))
    if not given:
        given = [str(d.get("text", d)) for d in question.request.get("documents", ())]
        given += [message_text(m) for m in question.messages if m["role"] in ("tool", "function")]
    return "\n".join([*given, *question.answers])


def premise_for(sentence: str, reference: str) -> str:
    """The sentences of the reference that together share most with `sentence`, in their order."""
    parts, words = _parts(reference)
    counts, asked = Counter(word for some in words for word in some), set(plain_words(sentence))
    weights = {word: math.log(1 + len(parts) / counts[word]) for word in asked & counts.keys()}
    left, chosen, room = set(range(len(parts))), list[int](), _PREMISE_CHARACTERS
    while left:
        best = max(sorted(left), key=lambda index: sum(weights.get(word, 0) for word in words[index]))
        if chosen and len(parts[best]) > room:
            break
        left.remove(best)
        chosen.append(best)
        room -= len(parts[best])
        weights |= {word: weights[word] / 4 for word in words[best] & weights.keys()}
    # The opening names the subject, which later sentences call "it" or "she".
    opening = [] if 0 in chosen else [part[:_OPENING_CHARACTERS] for part in parts[:1]]
    return " ".join([*opening, *(parts[index] for index in sorted(chosen))])


@lru_cache(maxsize=64)  # each sentence of an answer asks again
def _parts(reference: str) -> tuple[list[str], list[set[str]]]:
    sentences = (sentence for line in reference.splitlines() for sentence in sentencex.segment("en", line))
    parts = [part for sentence in sentences for part in textwrap.wrap(sentence, _PART_CHARACTERS)]
    return parts, [set(plain_words(part)) for part in parts]


async def support_for(
    sentence: str, reference: str, model: EntailmentModel, store: Verdicts | None = None
) -> tuple[float, float]:
    """The probabilities that the reference entails the sentence, and that it contradicts it."""
    said = _ATTRIBUTION.sub("", sentence)
    if len(said) > 20 and said.rstrip(".").casefold() in reference.casefold():
        return 1.0, 0.0
    premise = premise_for(said, reference)
    key = ["support", model.name, premise, said]
    if (stored := store.get_json(key) if store else None) is None:
        stored = vars(await model.infer(premise, said))
        if store:
            store.put_json(key, stored)
    return stored["entailment"], stored["contradiction"]


async def is_supported(
    question: Question, sentence: str, model: EntailmentModel, store: Verdicts | None
) -> bool | None:
    """What supplied sources leave unsaid is wrong. What a mere reference leaves unsaid is unchecked: None."""
    entailed, contradicted = await support_for(sentence, reference_of(question), model, store)
    if entailed >= _LEAST_ENTAILMENT:
        return True
    return False if question.has_sources or contradicted >= _LEAST_CONTRADICTION else None
