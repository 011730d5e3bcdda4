"""Numbers that summarise how sure the model was of an answer's own tokens."""

import numpy as np

from credence.scoring.transcript import Answer

COUNT = 21


def token_statistics(answer: Answer) -> np.ndarray:
    """Adapters hold a weight for each, in this order, so a change here needs a new format version."""
    surprisal = np.maximum(-np.asarray(answer.logprobs), 0)
    # Tokens that repeat the prompt are easy to predict and say little. The claim is in the others.
    novel = surprisal[~np.isin(answer.token_ids, answer.prompt_ids)]
    return np.concatenate(
        [_summary(surprisal), _summary(novel if len(novel) else surprisal), [len(novel) / len(surprisal)]]
    )


def _summary(surprisal: np.ndarray) -> np.ndarray:
    highest = np.sort(surprisal)[::-1]
    spread = [highest[0], highest[:3].mean(), surprisal.mean(), surprisal.sum()]
    places = [surprisal[0], surprisal[:3].max(), surprisal[:8].max(), surprisal[-1]]
    # The logarithm tells 0.9 from 0.99, and its offset keeps rounding noise near 1 from counting.
    return np.array(
        [*np.log(np.add(spread + places, 0.1)), np.exp(-surprisal).mean(), np.log(len(surprisal))]
    )
