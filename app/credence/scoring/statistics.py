"""What the read-out knows beside the read: how sure the model was of an answer's own tokens."""

from typing import Literal

import numpy as np

from credence.engines.base import Json, message_text
from credence.scoring.transcript import Answer

Purpose = Literal["answer", "prefix", "question"]
COUNTS: dict[Purpose, int] = {"answer": 34, "prefix": 45, "question": 2}

# Byte-pair vocabularies begin with punctuation and function words, whose choice is a matter of style.
_COMMON_TOKENS = 2000
_RECENT_TOKENS = 24


def answer_statistics(messages: list[Json], answer: Answer) -> np.ndarray:
    """Adapters hold a weight for each, in this order, so a change here needs a new format version."""
    token_ids = np.asarray(answer.token_ids)
    surprisal = np.maximum(-np.asarray(answer.logprobs), 0)
    # Tokens that repeat the prompt are easy to predict and say little. The claim is in the others.
    novel = ~np.isin(token_ids, answer.prompt_ids)
    claim = novel & (token_ids >= _COMMON_TOKENS)
    return np.array(
        [
            *_summary(surprisal),
            *_summary(surprisal[novel] if novel.any() else surprisal),
            *_summary(surprisal[claim] if claim.any() else surprisal),
            novel.mean(),
            claim.mean(),
            claim.any(),
            _log_length(messages),
        ]
    )


def prefix_statistics(messages: list[Json], prefix: Answer, temperature: float) -> np.ndarray:
    """What is still to be written depends on the temperature, which the text so far may not show."""
    recent = np.maximum(-np.asarray(prefix.logprobs[-_RECENT_TOKENS:]), 0)
    return np.array([*answer_statistics(messages, prefix), *_summary(recent), temperature**2])


def question_statistics(messages: list[Json], temperature: float) -> np.ndarray:
    return np.array([_log_length(messages), temperature**2])


def _summary(surprisal: np.ndarray) -> list[float]:
    highest = np.sort(surprisal)[::-1]
    spread = [highest[0], highest[:3].mean(), surprisal.mean(), surprisal.sum(), highest[-1]]
    places = [surprisal[0], surprisal[:4].max(), surprisal[-4:].max()]
    # The logarithm tells 0.9 from 0.99, and its offset keeps rounding noise near 1 from counting.
    return [*np.log(np.add(spread + places, 0.1)), np.exp(-surprisal).mean(), np.log(len(surprisal))]


def _log_length(messages: list[Json]) -> float:
    """A long problem is harder than a short one, though its answer reads as fluently."""
    return float(np.log1p(len(message_text(messages[-1]))))
