"""The baselines that cost tokens: asking the model, and sampling it again."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import entropy

from credence.adapter.lora import find_vocabulary, stated_logit
from credence.adapter.scope import DEFAULT_TEMPERATURE
from credence.answers.embedder import Embedder
from credence.answers.equivalence import cluster_numbers
from credence.answers.reply import Reply
from credence.concurrency import gather_or_cancel
from credence.engines.base import Json
from credence.evaluation.client import EvalClient, EvalRow
from credence.scoring.generation import Generation

CONSISTENCY = "consistency"
_ROOM_TO_ASK = 64
_IS_IT_TRUE = "Is that answer correct? Yes or No."


@dataclass(frozen=True)
class Signal:
    value: float  # between 0 and 1, and higher where surer
    read_tokens: int = 0  # added to the prompt and the answer
    generated_tokens: int = 0


async def costly_signals(
    client: EvalClient, trial: EvalRow, samples: int, embedder: Embedder
) -> dict[str, Signal]:
    drawn = await gather_or_cancel(
        another_sample(client, trial.request, index) for index in range(1, samples + 1)
    )
    tokens = sum(len(sample.token_ids) + 1 for sample in drawn if sample)
    replies = [sample.reply if sample else Reply("") for sample in drawn]
    own, *others = await cluster_numbers(trial.request["messages"], [trial.answer.reply, *replies], embedder)
    spread = entropy(list(Counter([own, *others]).values()))
    signals = {
        CONSISTENCY: Signal(others.count(own) / samples, 0, tokens),
        "semantic entropy": Signal(float(np.exp(-spread)), 0, tokens),
    }
    if len(trial.answer.all_ids) + _ROOM_TO_ASK < client.scorer.model.context_length:
        asked = await ask_the_model(client, trial.request, str(trial.answer.reply), _IS_IT_TRUE)
        added = max(asked["tokens"] - len(trial.answer.all_ids), 0)
        signals |= {
            "P(True)": Signal(asked["yes"], added, 1),
            "stated confidence": await _stated(client, trial),
        }
    return signals


async def ask_the_model(client: EvalClient, request: Json, text: str, check: str) -> Json:
    """P(True): the probability of Yes against No in a turn of its own."""
    engine, model = client.scorer.engine, client.scorer.model.name
    turns = [
        *request["messages"],
        {"role": "assistant", "content": text.rstrip()},
        {"role": "user", "content": check},
    ]

    async def find() -> Json:
        token_ids, yes, no = await gather_or_cancel(
            engine.tokenize(model, t, request) for t in (turns, "Yes", "No")
        )
        for_yes, for_no = await engine.read(model, token_ids, [yes[0], no[0]])
        return {"yes": float(expit(for_yes - for_no)), "tokens": len(token_ids)}

    return await client.collector.remembered(["asked", turns], find)


async def _stated(client: EvalClient, trial: EvalRow) -> Signal:
    """The number that the untrained model says after its answer."""
    engine, model = client.scorer.engine, client.scorer.model.name

    async def find() -> Json:
        words = await find_vocabulary(engine, model)
        read = await engine.read(model, trial.answer.all_ids + words.cue_ids, words.digit_rows)
        return {"value": float(expit(stated_logit(np.array(read)))), "read_tokens": len(words.cue_ids)}

    return Signal(
        **await client.collector.remembered(["stated", trial.answer.all_ids], find), generated_tokens=1
    )


async def another_sample(client: EvalClient, request: Json, index: int) -> Generation | None:
    again = request | {"temperature": DEFAULT_TEMPERATURE, "seed": request["seed"] + index}
    return next(iter(await client.collector.generations(again, "the test")), None)
