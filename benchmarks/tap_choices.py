"""The tap's layer, pools and training settings, each varied alone and judged on validation questions.

Usage: python benchmarks/tap_choices.py DATA_DIR MODEL [PROCESSES]

Heads are fitted on 6,000 questions of TriviaQA train, and judged on its other 6,000 and on NQ-open train.
No test question is used. The states are kept under runs/, so a second run only trains.
"""

import asyncio
import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig

from credence.adapter.feature_names import TAP_FEATURES
from credence.answers.grading import is_right
from credence.answers.non_answers import is_non_answer
from credence.answers.question import sample_questions
from credence.answers.wording import chat
from credence.concurrency import map_bounded
from credence.data.files.loading import load_questions
from credence.engines.base import Tap
from credence.engines.selection import open_embedded
from credence.evaluation.baselines import logprob_baselines
from credence.evaluation.metrics import auroc
from credence.scoring.generation import SCORING_FIELDS, generations_in
from credence.scoring.heads import Span
from credence.training.tap_training import TapSettings, train_tap_head

DEPTHS, USUAL_DEPTH = (0.5, 0.57, 0.625, 0.68, 0.75, 0.85), 0.625
FITTED, OTHER_SET, SHARDS = 6000, 2000, 10
VARIANTS = {
    "as shipped": {},
    **{f"depth {depth}": {"depth": depth} for depth in DEPTHS if depth != USUAL_DEPTH},
    "last token alone": {"pools": ("last",), "attention_pools": 0},
    "no attention pools": {"attention_pools": 0},
    "attention pools alone": {"pools": ("before",)},
    "twice the attention pools": {"attention_pools": 2 * TapSettings.attention_pools},
    "no dropout": {"dropout": 0},
    "a third of the penalty": {"penalty": TapSettings.penalty / 3},
    "three times the penalty": {"penalty": TapSettings.penalty * 3},
}


def folder_of(model):
    return Path("runs/tap-choices", Path(model).name)


async def answer_all(model, asked):
    depth = AutoConfig.from_pretrained(model).num_hidden_layers
    with open_embedded(model) as engine:
        taps = {d: Tap(await engine.open_tap(model, min(round(d * depth), depth - 1))) for d in DEPTHS}

        async def one(pair):
            part, question = pair
            messages = chat("Answer in one sentence.", question.question)
            request = {"model": model, "messages": messages, "temperature": 0, "max_tokens": 64}
            [answer] = generations_in(await engine.complete(request | SCORING_FIELDS))
            if not answer.token_ids or is_non_answer(messages, answer.reply):
                return None
            states = {}
            for share, tap in taps.items():
                delta = await engine.replay(model, answer.all_ids, len(answer.prompt_ids), tap=tap)
                rows = np.frombuffer(delta.rows, "<f4").reshape(len(answer.token_ids) + 1, 2, -1)
                states[share] = rows[: len(rows) - answer.truncated, 0].astype(np.float16)
            return (part, is_right(question, answer.text), Span("answer", messages, 0, answer)), states

        return list(filter(None, await map_bounded(one, asked, 32)))


def collect(model, asked, shard):
    torch.set_num_threads(1)
    path = folder_of(model) / f"{shard}.answers"
    if not path.exists():
        answers, states = zip(*asyncio.run(answer_all(model, asked[shard::SHARDS])), strict=True)
        for depth in DEPTHS:
            path.with_suffix(f".{depth}").write_bytes(pickle.dumps([each[depth] for each in states]))
        path.write_bytes(pickle.dumps(answers))


@cache
def stored(model, suffix):
    paths = (folder_of(model) / f"{shard}.{suffix}" for shard in range(SHARDS))
    return [row for path in paths for row in pickle.loads(path.read_bytes())]


def judged(model, scores):
    parts, labels, _ = map(np.array, zip(*stored(model, "answers"), strict=True))
    return "  ".join(
        f"{p} {auroc(labels[parts == p], scores[parts == p]):.3f}" for p in ("TriviaQA", "NQ-open")
    )


def trial(model, changes):
    torch.set_num_threads(1)
    answers, states = stored(model, "answers"), stored(model, changes.pop("depth", USUAL_DEPTH))
    fitted = [index for index, (part, *_) in enumerate(answers) if part == "fitted"]
    head = train_tap_head(
        lambda index: answers[fitted[index]][2].tap_inputs(states[fitted[index]]),
        np.array([answers[index][1] for index in fitted], float),
        np.arange(len(fitted)),
        TAP_FEATURES["answer"],
        replace(TapSettings(), **changes),
    )
    weight, bias = head.projection
    spans = zip((span for *_, span in answers), states, strict=True)
    return judged(
        model, np.array([head.logit(*s.tap_inputs(rows.astype("f4") @ weight.T + bias)) for s, rows in spans])
    )


def main(data, model, processes=2, variants=VARIANTS):
    trivia = sample_questions(load_questions(Path(data, "triviaqa.train.jsonl")), None)
    asked = [("fitted" if index < FITTED else "TriviaQA", question) for index, question in enumerate(trivia)]
    asked += [
        ("NQ-open", q) for q in sample_questions(load_questions(Path(data, "nq_open.train.jsonl")), OTHER_SET)
    ]
    folder_of(model).mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(int(processes), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(partial(collect, model, asked), range(SHARDS)))
        signals = logprob_baselines([span.generation.logprobs for *_, span in stored(model, "answers")])
        for name, values in signals.items():
            print(f"{name:32}{judged(model, values)}", flush=True)
        for name, result in zip(variants, pool.map(partial(trial, model), variants.values()), strict=True):
            print(f"{name:32}{result}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
