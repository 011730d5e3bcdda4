"""What the head for sentences knows beside the states. `adapter/feature_names.py` names each feature."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

import numpy as np

from credence.engines.base import Json, message_text
from credence.scoring.features import surprisal_summary
from credence.scoring.grounding import FUNCTION_WORDS
from credence.scoring.heads import TapInputs
from credence.scoring.sentences import Sentence

_MOST_CHARACTERS = 200_000
_MOST_PLACES = 100  # of a stem, so that a sentence costs no more beside a longer prompt
_STEM = 5
_WORD = re.compile(r"[^\W_]+")
_SENTENCE_END = re.compile(r"[.!?]\s|\n|\\n")
# A prompt with the first number of different words is a bare request, and one with the second has a source.
_BARE, _WITH_SOURCE = 8, 24


@dataclass(frozen=True)
class Prompt:
    """The words that the model was given, indexed once for all the sentences of an answer."""

    places: dict[str, list[int]]  # by stem, the sentences that hold it
    pairs: frozenset[tuple[str, str]]
    token_ids: frozenset[int]

    @classmethod
    def of(cls, request: Json, prompt_ids: Sequence[int]) -> Self:
        given = [message_text(m) for m in request["messages"] if m["role"] != "assistant"]
        for document in request.get("documents") or ():
            given += map(str, document.values()) if isinstance(document, dict) else [str(document)]
        parts = [_stems(part) for part in _SENTENCE_END.split("\n".join(given)[-_MOST_CHARACTERS:])]
        places: dict[str, list[int]] = {}
        for index, stems in enumerate(parts):
            for stem in set(stems):
                if len(own := places.setdefault(stem, [])) < _MOST_PLACES:
                    own.append(index)
        return cls(places, frozenset(chain.from_iterable(map(pairwise, parts))), frozenset(prompt_ids))

    @property
    def source_weight(self) -> float:
        """From 0 to 1. Where there is no source, a word that the prompt lacks says nothing."""
        return min(max((len(self.places) - _BARE) / (_WITH_SOURCE - _BARE), 0), 1)


def claim_inputs(
    prompt: Prompt, sentence: Sentence, token_ids: list[int], logprobs: list[float], rows: np.ndarray
) -> TapInputs:
    """What `TapHead.logit` takes. `rows` are the sentence's own, and the lists are the whole answer's."""
    own = slice(sentence.first_token, sentence.tokens)
    surprisal = np.maximum(-np.array(logprobs[own]), 0)
    summary, weight = surprisal_summary(surprisal), prompt.source_weight
    novel = sum(
        s
        for s, token in zip(surprisal.tolist(), token_ids[own], strict=True)
        if token not in prompt.token_ids
    )
    overlap = [1, *_overlap(prompt, sentence.text), math.log1p(novel), summary[0], summary[2]]
    features = [*summary, math.log1p(sentence.index), *(weight * value for value in overlap)]
    return rows, surprisal[: len(rows) - 1], np.array(features)


def _overlap(prompt: Prompt, text: str) -> list[float]:
    stems, words = _stems(text), [w for w in _WORD.findall(text) if w.lower() not in FUNCTION_WORDS]
    distinct, pairs = set(stems), set(pairwise(stems))
    missing = [word for word, stem in zip(words, stems, strict=True) if stem not in prompt.places]
    shared = Counter(chain.from_iterable(prompt.places.get(stem, ()) for stem in distinct))
    return [
        len(missing) / max(len(words), 1),
        math.log1p(len(missing)),
        len(pairs - prompt.pairs) / max(len(pairs), 1),
        max(shared.values(), default=0) / max(len(distinct), 1),
        any(word[0].isdigit() for word in missing),
        any(word[0].isupper() and not text.startswith(word) for word in missing),
    ]


def _stems(text: str) -> list[str]:
    words = (word.lower() for word in _WORD.findall(text))
    return [word if word[0].isdigit() else word[:_STEM] for word in words if word not in FUNCTION_WORDS]
