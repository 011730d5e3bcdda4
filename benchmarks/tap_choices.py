"""The tap's layer, pools and training settings, each varied alone and judged on sources left out of the fit.

Usage: python benchmarks/tap_choices.py RECIPE DATA_DIR RUN_FILE PROCESSES layers|settings|shrinkage

Only training data is used, graded by the rules alone. Layers are compared without the worked
answers, which cost the most, and without sources that keep no prefixes.
"""

import asyncio
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from collect import CONCURRENCY, collector_of, fill, planned, workers
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from transformers import AutoConfig

from credence.answers.grading import grade_by_rules
from credence.data.run_store import RunStore
from credence.evaluation.baselines import logprob_baselines
from credence.evaluation.metrics import auroc, ece
from credence.training.examples import Table
from credence.training.rollouts import RolloutCollector
from credence.training.tap_heads import fit_tap_head, tap_logits
from credence.training.tap_training import TapSettings

DEPTHS = (0.625, 0.5, 0.71, 0.82)  # the usual one first
# Each fold leaves relatives in, as a user's questions have some in the recipe.
FOLDS = (
    "science stories retrieval true-or-false tickets actions arc_challenge foreign".split(),
    "nq_open word-problems policies boolq clinc150 follow-ups openbookqa xquad".split(),
)
SETTINGS = {
    "as shipped": {},
    "last token alone": {"pools": ("last",), "attention_pools": 0},
    "no attention pools": {"attention_pools": 0},
    "twice the attention pools": {"attention_pools": 2 * TapSettings.attention_pools},
    "a third of the penalty": {"penalty": TapSettings.penalty / 3},
    "three times the penalty": {"penalty": TapSettings.penalty * 3},
}


async def rollouts_of(model, store, layer, asks, pilot):
    collector = await collector_of(model, store, layer)
    await collector.pilot(pilot, CONCURRENCY)
    return await collector.collect(asks, CONCURRENCY)


def graded(rollout):
    question = rollout.ask.question
    return bool(question.right if question.reply else grade_by_rules(question, rollout.answer.reply))


def figures(table, logits, rows):
    """The mean over sources of AUROC, of its gain over the best logprob signal, and of ECE."""
    found = []
    for source in set(table.sources[rows]):
        own = rows[table.sources[rows] == source]
        labels = table.labels[own]
        if min(labels.sum(), (~labels).sum()) >= 10:
            baselines = logprob_baselines([table.places[row][0].answer.logprobs for row in own])
            ours, best = auroc(labels, logits[own]), max(auroc(labels, b) for b in baselines.values())
            found.append((ours, ours - best, ece(labels, expit(logits[own]))))
    return np.mean(found, axis=0) if found else np.full(3, np.nan)


def shrunk(table, fitted, logits):
    """The logits as they are, and drawn towards those of the logprob features alone, in several ways."""
    inputs = [table.tap_inputs(row) for row in range(len(logits))]
    prompts, features = (
        np.float32([states[0] for states, *_ in inputs]),
        np.array([own for *_, own in inputs]),
    )
    plain = (
        LogisticRegression(max_iter=1000)
        .fit(features[fitted], table.labels[fitted])
        .decision_function(features)
    )
    axes = PCA(64, random_state=0).fit(prompts[fitted])
    distance = np.square(prompts - axes.inverse_transform(axes.transform(prompts))).sum(axis=1)
    rank = np.searchsorted(np.sort(distance[fitted]), distance) / len(fitted)
    shares = {
        "not at all": 0,
        "a quarter": 0.25,
        "half": 0.5,
        "all": 1,
        "by distance": rank**2,
        "half by distance": rank**2 / 2,
    }
    return {name: logits + share * (plain - logits) for name, share in shares.items()}


def trial(model, run_file, asks, pilot, case):
    layer, changes, shrinks, fold = case
    with closing(RunStore(Path(run_file))) as store:
        rollouts = asyncio.run(rollouts_of(model, store, layer, asks, pilot))
        table = Table.of("answer", rollouts, {rollout: graded(rollout) for rollout in rollouts})
        names = [rollout.ask.source.data.removeprefix("generated:") for rollout, _ in table.places]
        left_out, every = np.flatnonzero(np.isin(names, fold)), np.arange(len(names))
        fitted = np.setdiff1d(table.rows("readout"), left_out)
        logits = tap_logits(fit_tap_head(table, fitted, replace(TapSettings(), **changes)), table, every)
        ways = shrunk(table, fitted, logits) if shrinks else {"": logits}
    unseen = np.setdiff1d(every, np.union1d(fitted, left_out))
    return {
        way: [*figures(table, own, left_out), *figures(table, own, unseen)[:2]] for way, own in ways.items()
    }


def main(recipe, data_dir, run_file, processes, varied):
    model, every = planned(recipe, data_dir)
    depth = AutoConfig.from_pretrained(model).num_hidden_layers
    layers = [round(share * depth) for share in DEPTHS]
    asks = [replace(ask, vote=None) for ask in every if ask.source.use == "answers"]
    if varied == "layers":
        asks = [ask for ask in asks if ask.source.prefixes and not ask.source.explained]
        variants = {f"layer {layer} of {depth}": (layer, {}) for layer in layers}
    elif varied == "shrinkage":
        variants = {"shrunk": (layers[0], {})}
    else:
        variants = {name: (layers[0], changes) for name, changes in SETTINGS.items()}
    pilot = RolloutCollector.pilot_requests(every)
    with workers(processes) as pool:
        fill(pool, model, run_file, list(dict.fromkeys(layer for layer, _ in variants.values())), asks, pilot)
        print("Left out: AUROC, gain, ECE. Unseen questions of fitted sources: AUROC, gain.", flush=True)
        names = {ask.source.data.removeprefix("generated:") for ask in asks}
        folds = [fold for fold in FOLDS if names.intersection(fold)] or [[]]
        cases = [(*variant, varied == "shrinkage", fold) for variant in variants.values() for fold in folds]
        results = pool.map(partial(trial, model, run_file, asks, pilot), cases)
        for name in variants:
            found = [next(results) for _ in folds]
            for way in found[0]:
                means = np.mean([fold[way] for fold in found], axis=0).round(3)
                print(f"{f'{name} {way}':28}", means, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
