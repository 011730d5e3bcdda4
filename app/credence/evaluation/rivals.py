"""The baselines that cost tokens: asking the model, and sampling it again."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import entropy

from credence.concurrency import together
from credence.engines.base import Json
from credence.evaluation.trials import Examiner, Trial
from credence.sampling.embedder import Embedder
from credence.sampling.sameness import cluster_numbers
from credence.scoring.lora import find_vocabulary, stated_logit
from credence.scoring.scope import DEFAULT_TEMPERATURE
from credence.scoring.transcript import SCORING_FIELDS, answers_in

CONSISTENCY = "consistency"
_ROOM_TO_ASK = 64
_IS_IT_TRUE = "Is that answer correct? Yes or No."


@dataclass(frozen=True)
class Signal:
    value: float  # between 0 and 1, and higher where surer
    read_tokens: int = 0  # added to the prompt and the answer
    generated_tokens: int = 0


async def rival_signals(
    examiner: Examiner, trial: Trial, samples: int, embedder: Embedder
) -> dict[str, Signal]:
    drawn = await together(another_sample(examiner, trial.request, index) for index in range(1, samples + 1))
    texts, tokens = [sample["text"] for sample in drawn], sum(sample["tokens"] for sample in drawn)
    own, *others = await cluster_numbers(trial.request["messages"], [trial.answer.said, *texts], embedder)
    spread = entropy(list(Counter([own, *others]).values()))
    signals = {
        CONSISTENCY: Signal(others.count(own) / samples, 0, tokens),
        "semantic entropy": Signal(float(np.exp(-spread)), 0, tokens),
    }
    if len(trial.answer.all_ids) + _ROOM_TO_ASK < examiner.scorer.model.context_length:
        asked = await ask_the_model(examiner, trial.request, trial.answer.said, _IS_IT_TRUE)
        added = max(asked["tokens"] - len(trial.answer.all_ids), 0)
        signals |= {
            "P(True)": Signal(asked["yes"], added, 1),
            "stated confidence": await _stated(examiner, trial),
        }
    return signals


async def ask_the_model(examiner: Examiner, request: Json, text: str, check: str) -> Json:
    """P(True): the probability of Yes against No in a turn of its own."""
    engine, model = examiner.scorer.engine, examiner.scorer.model.name
    turns = [
        *request["messages"],
        {"role": "assistant", "content": text.rstrip()},
        {"role": "user", "content": check},
    ]

    async def find() -> Json:
        token_ids, yes, no = await together(engine.tokenize(model, t, request) for t in (turns, "Yes", "No"))
        for_yes, for_no = await engine.read(model, token_ids, [yes[0], no[0]])
        return {"yes": float(expit(for_yes - for_no)), "tokens": len(token_ids)}

    return await examiner.remembered(["asked", turns], find)


async def _stated(examiner: Examiner, trial: Trial) -> Signal:
    """The number that the untrained model says after its answer."""
    engine, model = examiner.scorer.engine, examiner.scorer.model.name

    async def find() -> Json:
        words = await find_vocabulary(engine, model)
        read = await engine.read(model, trial.answer.all_ids + words.cue_ids, words.digit_rows)
        return {"value": float(expit(stated_logit(np.array(read)))), "read_tokens": len(words.cue_ids)}

    return Signal(**await examiner.remembered(["stated", trial.answer.all_ids], find), generated_tokens=1)


async def another_sample(examiner: Examiner, request: Json, index: int) -> Json:
    again = request | {"temperature": DEFAULT_TEMPERATURE, "seed": request["seed"] + index}

    async def find() -> Json:
        model = {"model": examiner.scorer.model.name}
        [answer] = answers_in(await examiner.scorer.engine.complete(again | model | SCORING_FIELDS))
        return {"text": answer.said if answer else "", "tokens": len(answer.token_ids) + 1 if answer else 0}

    return await examiner.remembered(["sample", again], find)
