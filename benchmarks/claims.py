"""How well sentences are scored, beside free signals and an entailment cross-encoder on the same sentences.

Usage: python benchmarks/claims.py DATA_DIR RUN_FILE ADAPTER SET...

claim_sets.py names the sets. The adapter's head is applied to stored states by the server's own functions.
For RAGTruth, a new head is also fitted on four fifths of the prompts of those sets, and scores the rest.
"""

import asyncio
import sys
from pathlib import Path

import numpy as np
from claim_sets import datasets
from sklearn.model_selection import GroupKFold

from credence.adapter.claims import sentence_features, under_prior
from credence.adapter.format import load_adapter
from credence.answers.entailment import ENTAILMENT
from credence.answers.support import reference_of, support_for
from credence.engines.base import message_text
from credence.evaluation.claims import free_signals
from credence.evaluation.intervals import measure, shown
from credence.evaluation.metrics import auroc
from credence.long_runs import map_with_progress
from credence.training.claims import claim_table
from credence.training.tap_heads import fit_tap_head, tap_logits

ABLE = 0.9  # the prior that the manual's example gives a strong model


def scores_of(head, table):
    return head.calibrator(tap_logits(head, table, np.arange(len(table.places))))


async def entailed(table, store, model=ENTAILMENT):
    async def one(place):
        question = place[0].ask.question
        reference = reference_of(question) or message_text(question.messages[-1])
        return (await support_for(place[1].text, reference, model, store))[0]

    return np.array(await map_with_progress(one, table.places, 256, "Entailment"))


def line(name, labels, scores, groups):
    found = measure(labels, scores, groups)
    return (
        f"{name}: {len(labels)} of {len(set(groups))} prompts, {labels.mean():.0%} right, mean score "
        f"{scores.mean():.2f}, AUROC {shown(found['auroc'], found['auroc_interval'])}, "
        f"ECE {shown(found['ece'])}"
    )


def report_sentences(name, table, scores, baselines):
    signals = [free_signals(sentence, rollout.answer) for rollout, sentence in table.places]
    baselines |= {key: np.array([own[key] for own in signals]) for key in signals[0]}
    for source in ["all"] + sorted(set(table.sources)) * (len(set(table.sources)) > 1):
        rows = (table.sources == source) | (source == "all")
        print(line(f"{name}, sentences of {source}", table.labels[rows], scores[rows], table.groups[rows]))
        print(
            "   ",
            {key: round(auroc(table.labels[rows], values[rows]), 3) for key, values in baselines.items()},
        )


def report_answers(name, dataset, adapter, prior=None):
    tap = adapter.tap
    head, scores = tap.heads["claim"], {}
    for table in (claim_table(dataset.sentence_grades, is_graded) for is_graded in (True, False)):
        scores |= dict(zip(table.places, scores_of(head, table), strict=True))
    if prior:
        scores = {place: under_prior(score, adapter.claim_prior, prior) for place, score in scores.items()}
        table = claim_table(dataset.sentence_grades)
        print(
            line(
                f"{name}, sentences", table.labels, np.array([scores[p] for p in table.places]), table.groups
            )
        )
    answers = [r for r in dataset.sentence_grades if r in dataset.targets and not r.answer.truncated]
    wholes = np.array(
        [tap.long.whole(sentence_features([scores[r, s] for s in r.sentences])) for r in answers]
    )
    labels, groups = (
        np.array([dataset.targets[r] > 0 for r in answers]),
        np.array([r.ask.question.group for r in answers]),
    )
    weight, bias = head.projection
    rows = [weight @ r.tapped()[0].astype(np.float32) + bias for r in answers]
    unlike, long = (np.mean(list(map(test, rows))) for test in (head.is_unlike, head.asks_for_long))
    print(
        line(f"{name}, whole answers", labels, wholes, groups),
        f"; {unlike:.0%} out of scope, {long:.0%} long",
    )


def report_folds(grades):
    table = claim_table(grades)
    logits, tasks = np.zeros(len(table.places)), np.array([r.ask.question.domain for r, _ in table.places])
    for fitted, scored in GroupKFold(5).split(logits, groups=table.groups):
        logits[scored] = tap_logits(fit_tap_head(table, fitted), table, scored)
    for task in dict.fromkeys(tasks):
        rows = tasks == task
        print(
            line(
                f"five folds, {task}", table.labels[rows], 1 / (1 + np.exp(-logits[rows])), table.groups[rows]
            )
        )


async def main(data_dir, run_file, adapter, *names):
    adapter, of_ragtruth = load_adapter(Path(adapter)), {}
    async with datasets(data_dir, run_file, adapter) as dataset_of:
        for name in names:
            dataset = await dataset_of(name)
            table = claim_table(dataset.sentence_grades)
            # FActScore comes without its references.
            peers = {} if name == "factscore" else {"cross-encoder": await entailed(table, dataset_of.store)}
            report_sentences(name, table, scores_of(adapter.tap.heads["claim"], table), peers)
            report_answers(name, dataset, adapter)
            if name.partition(":")[0] in ("questions", "summaries", "data-to-text"):
                report_answers(f"{name} under a prior of {ABLE}", dataset, adapter, ABLE)
                of_ragtruth |= dataset.sentence_grades
        if of_ragtruth:
            report_folds(of_ragtruth)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
