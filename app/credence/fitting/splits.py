"""Splitting answers by question, so that no question is on two sides."""

from dataclasses import dataclass

import numpy as np

from credence.fitting.questions import digest


@dataclass(frozen=True)
class Split:
    """Row indices."""

    readout: np.ndarray
    calibration: np.ndarray
    held_out: np.ndarray


def split_by_group(groups: np.ndarray) -> Split:
    """Calibrating and measuring need hundreds of questions, so a small set gives them a larger share."""
    # Hashed again because questions are sampled by their hash, which would sort the sources apart.
    _, rank = np.unique([digest(f"split {group}") for group in groups], return_inverse=True)
    count = rank.max() + 1
    held_out_end = np.clip(300, 0.04 * count, 0.1 * count)
    calibration_end = held_out_end + np.clip(500, 0.12 * count, 0.25 * count)
    return Split(
        readout=np.flatnonzero(rank >= calibration_end),
        calibration=np.flatnonzero((rank >= held_out_end) & (rank < calibration_end)),
        held_out=np.flatnonzero(rank < held_out_end),
    )
