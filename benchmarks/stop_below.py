"""Plot what `stop_below` saves against what it cuts.

Usage: python benchmarks/stop_below.py PLOT.png RESULT.json...

Each result is the output of `credence eval --segments paragraph --json`.
"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot


def main(plot_file, *result_files):
    found = (result for name in result_files for result in json.loads(Path(name).read_bytes())["results"])
    results = [result for result in found if len(result["temperatures"]) == 1]
    pyplot.style.use("tableau-colorblind10")
    figure, axes = pyplot.subplots(
        1, len(results), figsize=(3 * len(results), 3.6), squeeze=False, layout="constrained"
    )
    for axis, result in zip(axes[0], results, strict=True):
        signals = {name: row["stop_below"] for name, row in result["segments"][0]["signals"].items()}
        best_running = max((n for n in signals if n.startswith("running")), key=lambda n: signals[n]["saved"])
        for name, style in (("Credence", "-"), (best_running, "--"), ("asking the model", ":")):
            curve = signals[name]["curve"]
            axis.plot([p["right_cut"] for p in curve], [p["saved"] for p in curve], style, label=name)
        axis.axvline(0.05, color="grey", linewidth=0.5)
        axis.set(
            title=f"{result['data'].split('.')[0]}, temperature {result['temperatures'][0]:g}",
            xlabel="share of right answers cut",
            ylabel="share of wrong answers' tokens saved",
        )
        axis.legend(fontsize="small")
    figure.savefig(plot_file, dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
