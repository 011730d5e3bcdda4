"""What the read-out knows beside the read: how sure the model was of an answer's own tokens."""

import numpy as np

from credence.engines.base import Json
from credence.scoring.transcript import Answer

COUNT = 34

# Byte-pair vocabularies begin with punctuation and function words, whose choice is a matter of style.
_COMMON_TOKENS = 2000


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
            # A long problem is harder than a short one, though its answer reads as fluently.
            np.log1p(_length(messages[-1].get("content") or "")),
        ]
    )


def _summary(surprisal: np.ndarray) -> list[float]:
    highest = np.sort(surprisal)[::-1]
    spread = [highest[0], highest[:3].mean(), surprisal.mean(), surprisal.sum(), highest[-1]]
    places = [surprisal[0], surprisal[:4].max(), surprisal[-4:].max()]
    # The logarithm tells 0.9 from 0.99, and its offset keeps rounding noise near 1 from counting.
    return [*np.log(np.add(spread + places, 0.1)), np.exp(-surprisal).mean(), np.log(len(surprisal))]


def _length(content: str | list[Json]) -> int:
    return len(content if isinstance(content, str) else "\n".join(str(p.get("text", "")) for p in content))
