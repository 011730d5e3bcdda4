"""Which texts are about the same thing, by the words that they share."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors


def nearest_texts(texts: Sequence[str], queries: Sequence[str], count: int) -> np.ndarray:
    """For each query, the indices of up to `count` texts, the nearest first."""
    words = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+")
    index = NearestNeighbors(metric="cosine").fit(words.fit_transform(texts))
    return np.asarray(index.kneighbors(words.transform(queries), min(count, len(texts)))[1])
