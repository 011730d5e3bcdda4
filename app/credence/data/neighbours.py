"""Which texts are about the same thing, by the words that they share."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

_QUERIES_A_SEARCH = 256


def nearest_texts(texts: Sequence[str], queries: Sequence[str], count: int) -> Iterator[np.ndarray]:
    """For each query, the indices of up to `count` texts, the nearest first. Searches run on demand."""
    words = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+")
    index = NearestNeighbors(metric="cosine").fit(words.fit_transform(texts))
    for start in range(0, len(queries), _QUERIES_A_SEARCH):
        batch = words.transform(queries[start : start + _QUERIES_A_SEARCH])
        yield from index.kneighbors(batch, min(count, len(texts)))[1]
