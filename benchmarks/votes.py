"""Accuracy against samples and tokens for each way to sample, and how well replies are clustered.

Usage: python benchmarks/votes.py DATA_DIR ADAPTER PLOT.png [VLLM_URL]

Each question's samples are drawn once through the chat API, and replayed through the product's own rules.
"""

import asyncio
import itertools
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import eval_client
from matplotlib import pyplot
from scipy.stats import beta

from credence.adapter.calibration import Ballot, Record
from credence.answers.embedder import Embedder
from credence.answers.equivalence import Clusters
from credence.answers.grading import is_right
from credence.answers.reply import Reply
from credence.concurrency import gather_or_cancel
from credence.data.files.loading import load_questions
from credence.data.selection import unseen_questions
from credence.data.source import Source
from credence.evaluation.client import EvalRequests
from credence.evaluation.metrics import auroc, bootstrap_interval, ece
from credence.long_runs import map_with_progress
from credence.policies.rules import (
    PUBLISHED_THRESHOLD,
    Verdict,
    first_above,
    replay,
    weighted_vote,
    while_gain_expected,
)

QUESTIONS, SAMPLES = 500, 8
SETS = {
    "arc_easy.test": EvalRequests(max_tokens=48),
    "mawps": EvalRequests(system="Answer in one sentence.", max_tokens=64),
    "triviaqa.dev": EvalRequests(system="Answer in one sentence.", max_tokens=64),
}
# Samples are exchangeable, so each rule's result is averaged over several orders of them.
ORDERS = [[1 + (start + i) % SAMPLES for i in range(SAMPLES)] for start in range(0, SAMPLES, 2)]
DEFAULT = "default early stop"
# Adaptive-Consistency (Aggarwal et al., 2023): is the leader's lead settled, by its count and the next?
SETTLED = beta.sf(0.5, *np.ogrid[1 : SAMPLES + 2, 1 : SAMPLES + 2]) >= 0.95


def majority(state):
    """It sees no score, so a tie goes to the earliest answer, and a cluster's first sample speaks for it."""
    return Verdict([ballot.cluster for ballot in state.ballots].index(state.counts().argmax()))


def adaptive_consistency(state):
    second, first = np.sort([0, *state.counts()])[-2:]
    return Verdict(majority(state).ballot, "confident" if SETTLED[first, second] else None)


@dataclass
class Drawn:
    record: Record  # the greedy answer, and then the samples
    tokens: np.ndarray
    pairs: list  # for two samples of which at least one is right: whether both are, and whether they agree


async def draw(client, plan, embedder, question):
    request = plan.request(question, 1.0)
    requests = [plan.request(question, 0.0)] + [
        request | {"seed": request["seed"] + i} for i in range(SAMPLES)
    ]
    replies = await gather_or_cancel(client.chat(request, segments="none") for request in requests)
    choices = [reply["choices"][0] for reply in replies]
    right = [is_right(question, choice["message"]["content"]) for choice in choices]
    tokens = np.array([reply["usage"]["completion_tokens"] for reply in replies])
    clusters = Clusters(request["messages"], embedder)
    gists = await gather_or_cancel(clusters.gist(Reply(choice["message"]["content"])) for choice in choices)
    ballots = [
        # The server passes over a sample that is no answer. Here it stands alone, with the lowest score.
        Ballot(
            await clusters.add(gist) if choice["confidence"]["score"] else clusters.add_alone(),
            choice["confidence"]["score"] or 0.001,
            choice["finish_reason"] == "length",
        )
        for gist, choice in zip(gists, choices, strict=True)
    ]
    pairs = [
        (right[i] and right[j], await clusters.agree(gists[i], gists[j]))
        for i, j in itertools.combinations(ORDERS[0], 2)
        if right[i] or right[j]
    ]
    record = Record(
        temperature=1, among_options=clusters.among_options, ballots=ballots, right=right, greedy_first=True
    )
    return Drawn(record, tokens, pairs)


def outcomes(drawn, rule, fit, max_samples, greedy_first):
    """[question, order, (right, samples, tokens, confidence)]"""

    def outcome(one, order):
        order = [0, *order[1:]] if greedy_first else order
        record = one.record.in_order(order)
        state, ballot = replay(rule, record, max_samples)
        used = len(state.ballots)
        return (
            record.right[ballot],
            used,
            one.tokens[order[:used]].sum(),
            state.chances(fit)[record.ballots[ballot].cluster],
        )

    return np.array([[outcome(one, order) for order in ORDERS] for one in drawn])


def interval(values):
    """The mean over questions, with its 95% interval."""
    low, high = bootstrap_interval(lambda rows: values[rows].mean(), np.arange(len(values)))
    return f"{values.mean():.3f} ({low:.3f} to {high:.3f})"


def report(drawn, results):
    score_metrics = {"greedy": interval(np.array([one.record.right[0] for one in drawn]))}
    score_metrics["greedy tokens"] = np.mean([one.tokens[0] for one in drawn]).round(1)
    score_metrics["one sample"] = interval(np.array([np.mean(one.record.right[1:]) for one in drawn]))
    score_metrics["one sample's tokens"] = np.mean([one.tokens[1:] for one in drawn]).round(1)
    for name, result in results.items():
        right, samples, tokens, _ = result.mean(axis=1).T
        score_metrics[name] = {
            "over greedy": interval(right - [one.record.right[0] for one in drawn]),
            "accuracy": interval(right),
            "over majority": interval(right - results["plain majority"][..., 0].mean(axis=1)),
            "samples": interval(samples),
            "tokens": tokens.mean().round(1),
            "ece": round(ece(result[..., 0].ravel(), result[..., 3].ravel()), 3),
        }
    within = np.array(
        [
            auroc(np.array(d.record.right[1:]), np.array([b.score for b in d.record.ballots[1:]]))
            for d in drawn
        ]
    )
    truth, said = np.array([pair for one in drawn for pair in one.pairs]).T
    clustering = {
        "pairs": len(truth),
        "precision": truth[said].mean().round(3),
        "recall": said[truth].mean().round(3),
    }
    return score_metrics | {
        "within-question AUROC": interval(within[~np.isnan(within)]),
        "clustering": clustering,
    }


def plot(axes, name, drawn, curves):
    for axis, column, label in zip(axes, (1, 2), ("samples", "generated tokens"), strict=True):
        for (rule, points), marker in zip(curves.items(), "osD^vP", strict=True):
            axis.plot(points[:, column], points[:, 0], marker=marker, markersize=4, label=rule)
        right, tokens = np.mean([(one.record.right[0], one.tokens[0]) for one in drawn], axis=0)
        axis.plot([0, 1, tokens][column], right, "k*", markersize=10, label="greedy")
        axis.plot(*curves["plain majority"][0, [column, 0]], "kx", markersize=9, label="one sample")
        axis.set(title=name, xlabel=f"{label} a question", ylabel="accuracy")


async def main(data_dir, adapter, plot_file, url=None):
    pyplot.style.use("tableau-colorblind10")
    figure, axes = pyplot.subplots(2, len(SETS), figsize=(12, 7), layout="constrained")
    embedder, everything, finals = Embedder(), [], []
    async with eval_client(url, (Path(adapter),)) as client:
        fit, seen = client.scorer.calibration().votes, set(client.scorer.adapter.seen_questions.split())
        rules = {
            "plain majority": majority,
            "Adaptive-Consistency": adaptive_consistency,
            "GrACE-SC": weighted_vote,
            "GrACE-ES": first_above(PUBLISHED_THRESHOLD),
            "default, samples only": while_gain_expected(fit),
            DEFAULT: while_gain_expected(fit),
        }
        for (name, plan), column in zip(SETS.items(), axes.T, strict=True):
            source = Source(data=f"{name}.jsonl", questions=QUESTIONS)
            questions = unseen_questions(load_questions(Path(data_dir, source.data)), source, seen)
            drawn = await map_with_progress(
                lambda q, plan=plan: draw(client, plan, embedder, q), questions, 8, name
            )
            runs = {
                r: [outcomes(drawn, rule, fit, n, r == DEFAULT) for n in (1, 2, 4, SAMPLES)]
                for r, rule in rules.items()
            }
            plot(column, name, drawn, {rule: np.mean(results, axis=(1, 2)) for rule, results in runs.items()})
            everything += drawn
            finals.append({rule: results[-1] for rule, results in runs.items()})
            print(name, json.dumps(report(drawn, finals[-1]), indent=1), flush=True)
    pooled = {rule: np.concatenate([final[rule] for final in finals]) for rule in rules}
    print("all", json.dumps(report(everything, pooled), indent=1))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(plot_file, dpi=80)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
