"""Ways to fit the head for sentences, compared on validation data.

Usage: python benchmarks/claim_choices.py DATA_DIR RUN_FILE ADAPTER [WAY...]

Each head is fitted on the shipped head's data. It scores that data's calibration part, and RAGTruth's
training file, which shares no prompt with the test file. Leaving out the edits shows what rests on them.
"""

import asyncio
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from claim_sets import datasets

from credence.adapter.feature_names import TAP_FEATURES
from credence.adapter.format import load_adapter
from credence.evaluation.metrics import auroc
from credence.training.claims import claim_table
from credence.training.tap_training import settings_for, train_tap_head

NAMES = TAP_FEATURES["claim"]
# The settings that differ, the sources that are left out, and the features that are.
WAYS = {
    "shipped": ({}, (), ""),
    "no edits": ({}, ("edits",), ""),
    "no FActScore or BEGIN": ({}, ("factscore", "begin"), ""),
    "no own answers": ({}, ("summaries", "explanations", "descriptions"), ""),
    "no shared words": ({}, (), "source."),
    "no attention": ({"attention_pools": 0}, (), ""),
    "mean alone": ({"attention_pools": 0, "pools": ("mean",)}, (), ""),
    **{f"penalty {penalty}": ({"penalty": penalty}, (), "") for penalty in (100, 1000, 10_000, 100_000)},
}


def inputs_of(table):
    """Copied, so that a sentence does not keep its whole answer's states in memory."""
    return [(states.copy(), *rest) for states, *rest in map(table.tap_inputs, range(len(table.places)))]


def fitted(table, inputs, settings, sources, features):
    """A function from inputs to their logits."""
    rows = np.array(
        [row for row in table.rows("readout") if not any(s in table.sources[row] for s in sources)]
    )
    mask = np.array([not (features and name.startswith(features)) for name in NAMES])

    def load(index):
        states, surprisal, own = inputs[rows[index]]
        return states, surprisal, own * mask

    head = train_tap_head(
        load, table.targets[rows], table.groups[rows], NAMES, replace(settings_for("claim"), **settings)
    )
    weight, bias = head.projection
    return lambda some: np.array(
        [head.logit(states @ weight.T + bias, s, own * mask) for states, s, own in some]
    )


def by_kind(kinds, labels, logits):
    return {
        str(kind): round(auroc(labels[kinds == kind], logits[kinds == kind]), 3)
        for kind in dict.fromkeys(kinds)
    }


async def main(data_dir, run_file, adapter, *ways):
    async with datasets(data_dir, run_file, load_adapter(Path(adapter))) as dataset_of:
        own, other = [claim_table((await dataset_of(name)).sentence_grades) for name in ("fit", "validation")]
        inputs, other_inputs = inputs_of(own), inputs_of(other)
    rows, tasks = own.rows("calibration"), np.array([r.ask.question.domain for r, _ in other.places])
    kinds = np.array([source.removeprefix("generated:") for source in own.sources[rows]])
    for way in ways or WAYS:
        logits_of = fitted(own, inputs, *WAYS[way])
        found = by_kind(kinds, own.labels[rows], logits_of([inputs[row] for row in rows]))
        print(way, found, "RAGTruth", by_kind(tasks, other.labels, logits_of(other_inputs)), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
