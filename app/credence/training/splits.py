"""Splitting by question, so that no question is on two sides."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from credence.hashing import digest

Part = Literal["readout", "calibration", "held_out"]


def split_groups(groups: Iterable[str]) -> dict[str, Part]:
    """Calibrating and measuring need hundreds of questions, so a small set gives them a larger share."""
    # Hashed again because questions are sampled by their hash, which would sort the sources apart.
    ranked = sorted(set(groups), key=lambda group: digest(f"split {group}"))
    count = len(ranked)
    held_out_end = np.clip(300, 0.06 * count, 0.15 * count)
    calibration_end = held_out_end + np.clip(500, 0.12 * count, 0.25 * count)
    return {
        group: "held_out" if rank < held_out_end else "calibration" if rank < calibration_end else "readout"
        for rank, group in enumerate(ranked)
    }
