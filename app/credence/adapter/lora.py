"""An adapter's LoRA, and the two things that it can be trained to say."""

import hashlib
from pathlib import Path

import numpy as np
from pydantic import Field

from credence.adapter.canaries import Canary
from credence.adapter.readout import Calibrator, Finite
from credence.engines.base import LORA_CONFIG, LORA_WEIGHTS, Engine, Json, message_text
from credence.settings import LoraTask

NAME_PREFIX = "credence-lora-"
# The next token is the first decimal of the probability.
_STATED_CUE = "\n\nProbability that this is right: 0."


class Vocabulary(Finite):
    cue_ids: list[int]
    digit_rows: list[int]
    side_rows: list[int]


class Lora(Vocabulary):
    # Also its folder. vLLM keys its prefix cache by this name, so it holds a hash of the weights.
    name: str = Field(pattern=rf"^{NAME_PREFIX}[0-9a-f]{{12}}$")
    tasks: list[LoraTask]
    canaries: list[Canary]  # as PEFT computes them
    stated: Calibrator = Calibrator()
    pairwise: Calibrator = Calibrator()


async def find_vocabulary(engine: Engine, model: str) -> Vocabulary:
    async def rows(characters: str) -> list[int]:
        # Some tokenizers put a space before a bare character.
        return [(await engine.tokenize(model, character))[-1] for character in characters]

    cue_ids = await engine.tokenize(model, _STATED_CUE)
    return Vocabulary(cue_ids=cue_ids, digit_rows=await rows("0123456789"), side_rows=await rows("AB"))


def lora_name(folder: Path) -> str:
    content = b"".join((folder / name).read_bytes() for name in (LORA_WEIGHTS, LORA_CONFIG))
    return NAME_PREFIX + hashlib.sha256(content).hexdigest()[:12]


def stated_logit(reads: np.ndarray) -> np.ndarray:
    """Of the mean number that the model says, from the logprobs of the ten digits."""
    shares = np.exp(reads - reads.max(axis=-1, keepdims=True))
    said = shares @ (np.arange(10) + 0.5) / 10 / shares.sum(axis=-1)
    return np.asarray(np.log(said / (1 - said)))


def pair_chat(a: list[Json], b: list[Json]) -> list[Json]:
    first, second = (message_text(messages[-1]) for messages in (a, b))
    return [
        {"role": "system", "content": "Which question are you more likely to answer right? Say A or B."},
        {"role": "user", "content": f"A: {first}\nB: {second}"},
    ]


def pair_logit(reads: np.ndarray) -> np.ndarray:
    """That the first question wins, from [order, side] logprobs. Both orders cancel a bias to one letter."""
    leads = reads[..., 0] - reads[..., 1]
    return np.asarray((leads[..., 0] - leads[..., 1]) / 2)
