"""The report's charts, as inline SVG."""

import io
from collections.abc import Callable

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from credence.evaluation.metrics import score_bins

# Okabe and Ito's colours, which colour-blind readers can tell apart. The dashes differ too.
_STYLES = [
    ("#0072B2", "-"),
    ("#D55E00", "--"),
    ("#009E73", "-."),
    ("#CC79A7", ":"),
    ("#E69F00", "--"),
    ("#555", ":"),
]


def reliability(labels: np.ndarray, scores: np.ndarray) -> str:
    def draw(axes: Axes) -> None:
        bins = score_bins(scores)
        members = [bins == index for index in np.unique(bins)]
        x, y = ([values[chosen].mean() for chosen in members] for values in (scores, labels))
        axes.plot([0, 1], [0, 1], color="#999", linewidth=1)
        axes.plot(x, y, "o-", color=_STYLES[0][0])
        for *point, chosen in zip(x, y, members, strict=True):
            axes.annotate(
                str(chosen.sum()), tuple(point), xytext=(5, -10), textcoords="offset points", fontsize=8
            )

    return _chart("Mean score", "Share right", draw)


def roc(labels: np.ndarray, signals: dict[str, np.ndarray]) -> str:
    has_both = 0 < labels.sum() < len(labels)
    curves = {name: roc_curve(labels, values)[:2] for name, values in signals.items() if has_both}
    return _curves("Share of wrong answers given", "Share of right answers given", curves)


def risk(curves: dict[str, tuple[np.ndarray, np.ndarray]]) -> str:
    return _curves("Share answered", "Error among those", curves)


def escalation(curves: dict[str, dict[str, list[float]]]) -> str:
    lines = {name: (np.array(curve["share"]), np.array(curve["accuracy"])) for name, curve in curves.items()}
    return _curves("Share escalated", "Accuracy", lines)


def _curves(x_label: str, y_label: str, curves: dict[str, tuple[np.ndarray, np.ndarray]]) -> str:
    def draw(axes: Axes) -> None:
        for index, ((name, curve), (colour, dashes)) in enumerate(zip(curves.items(), _STYLES, strict=False)):
            axes.plot(*curve, dashes, color=colour, label=name, linewidth=1.3 if index else 2.4)
        if curves:
            axes.legend(loc="lower right", fontsize=8)

    return _chart(x_label, y_label, draw)


def _chart(x_label: str, y_label: str, draw: Callable[[Axes], None]) -> str:
    figure, svg = Figure(figsize=(3.8, 3.6), layout="constrained"), io.StringIO()
    axes = figure.subplots()
    draw(axes)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid(alpha=0.25)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + svg.getvalue().partition("<svg")[2]
