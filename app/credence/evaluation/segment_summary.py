"""How good segment scores are at each place in an answer, and what `stop_below` would save."""

import numpy as np

from credence.engines.base import Json
from credence.evaluation.intervals import platt_scaled, rounded
from credence.evaluation.metrics import auroc, bootstrap_interval, brier, ece
from credence.evaluation.segment_rows import ASKED, LOOKAHEAD, REVISED, STREAMED, SegmentRow

# Every answer counts once at each of these shares of the way from its first segment to its last but one.
# The last has the finished answer's score. Pooling all segments would count long answers more.
_PLACES = np.linspace(0, 1, 5)
MOST_RIGHT_CUT = 0.05
_CURVE = np.arange(26) / 50


def summarise_segments(trials: list[SegmentRow]) -> Json:
    labels, groups = np.array([t.right for t in trials]), np.array([t.group for t in trials])
    spread = {
        name: np.array([t.signals[name][np.round(_PLACES * (len(t.tokens) - 2)).astype(int)] for t in trials])
        for name in trials[0].signals
    }
    for name in (name for name in spread if _is_baseline(name)):
        spread[name] = np.column_stack([platt_scaled(labels, column) for column in spread[name].T])
    everything = np.arange(len(trials))

    def mean_auroc(name: str, rows: np.ndarray = everything) -> float:
        return float(np.mean([auroc(labels[rows], column) for column in spread[name][rows].T]))

    def with_interval(name: str, other: str | None = None) -> Json:
        def value(rows: np.ndarray) -> float:
            return mean_auroc(name, rows) - (mean_auroc(other, rows) if other else 0)

        return {
            "value": rounded(value(everything)),
            "interval": [*map(rounded, bootstrap_interval(value, groups))],
        }

    def at(columns: np.ndarray) -> Json:
        return {
            m.__name__: rounded(float(np.mean([m(labels, c) for c in columns]))) for m in (auroc, ece, brier)
        }

    def row(name: str) -> Json:
        places = {"first": 0, "last_but_one": -2, "last": -1}
        columns = {place: np.array([t.signals[name][i] for t in trials]) for place, i in places.items()}
        figures = {
            place: at((platt_scaled(labels, column) if _is_baseline(name) else column)[None])
            for place, column in columns.items()
        }
        # Hindsight comes too late to stop anything.
        return figures | {
            "average": at(spread[name].T),
            "stop_below": None if name == REVISED else savings(trials, name),
        }

    running = max((name for name in spread if name.startswith("running")), key=mean_auroc)
    tokens = sum(trial.tokens[-1] for trial in trials)
    gains = {"over_logprobs": with_interval(STREAMED, running)}
    if ASKED in spread:
        gains["over_asking"] = with_interval(STREAMED, ASKED)
    if LOOKAHEAD in spread:
        gains["of_lookahead"] = with_interval(LOOKAHEAD, STREAMED)
    return {
        "answers": len(trials),
        "accuracy": rounded(labels.mean()),
        "segments": rounded(float(np.mean([len(trial.tokens) for trial in trials]))),
        "lookahead_tokens_a_token": rounded(sum(trial.lookahead_tokens for trial in trials) / tokens),
        "auroc": with_interval(STREAMED),
        "gains": gains,
        "signals": {name: row(name) for name in spread},
    }


def _is_baseline(name: str) -> bool:
    return name not in (STREAMED, LOOKAHEAD, REVISED)


def savings(trials: list[SegmentRow], name: str) -> Json | None:
    """The share of the wrong answers' tokens that a threshold saves, against the share of right ones cut."""
    lowest_right = np.sort([trial.signals[name][:-1].min() for trial in trials if trial.right])
    wrong = [trial for trial in trials if not trial.right]
    if not len(lowest_right) or not wrong:
        return None
    # Each segment that would be cut saves the tokens of the next.
    lowest_so_far = np.concatenate([np.minimum.accumulate(trial.signals[name][:-1]) for trial in wrong])
    next_tokens = np.concatenate([np.diff(trial.tokens) for trial in wrong])
    total = sum(trial.tokens[-1] for trial in wrong)

    def point(most_right_cut: float) -> Json:
        threshold = lowest_right[int(most_right_cut * len(lowest_right))]
        return {
            "threshold": float(f"{threshold:.4g}"),
            "right_cut": rounded(float((lowest_right < threshold).mean())),
            "saved": rounded(next_tokens[lowest_so_far < threshold].sum() / total),
        }

    return point(MOST_RIGHT_CUT) | {"curve": [point(share) for share in _CURVE]}
