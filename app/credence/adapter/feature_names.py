"""The names of the features that heads hold weights for."""

from typing import Literal

Purpose = Literal["answer", "prefix", "question", "supplied", "field"]
COUNTS: dict[Purpose, int] = {"answer": 83, "prefix": 94, "question": 15, "supplied": 83, "field": 25}
