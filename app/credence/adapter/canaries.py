"""Short chats with known reads, which expose other weights or another template under a known name."""

import asyncio

import numpy as np
from pydantic import BaseModel

from credence.engines.base import Engine, Json
from credence.hashing import digest

# Root mean square change of a read, in nats. docs/adapters.md has the measurements behind it.
TOLERANCE = 0.3

_CHATS: list[tuple[list[Json], str]] = [
    ([{"role": "user", "content": "What is the capital of France?"}], "The capital of France is Paris."),
    (
        [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is 17 + 26?"}],
        "It is 34.",
    ),
    (
        [
            {"role": "user", "content": "Hello."},
            {"role": "assistant", "content": "Hello! What would you like to know?"},
            {"role": "user", "content": "Who painted The Night Watch?"},
        ],
        "Rembrandt",
    ),
]
_TOKENIZER_PROBE = "Credence weighs 1,234.5 naïve guesses:\n\n\tdef f(x): return x**2  # Ответ, 答案, جواب 🙂"


class Canary(BaseModel):
    messages: list[Json]
    answer: str
    read: list[float]


async def tokenizer_hash(engine: Engine, model: str) -> str:
    """Taken through the engine, so the gateway needs none of the model's files."""
    token_ids = await engine.tokenize(model, _TOKENIZER_PROBE)
    return digest(str(token_ids), 16)


async def record_canaries(engine: Engine, model: str, rows: list[int]) -> list[Canary]:
    return [
        Canary(
            messages=messages,
            answer=answer,
            read=np.round(
                await engine.read(model, await canary_ids(engine, model, messages, answer), rows), 3
            ).tolist(),
        )
        for messages, answer in _CHATS
    ]


async def canary_drift(
    engine: Engine, model: str, rows: list[int], canaries: list[Canary], lora: str | None = None
) -> float:
    """The largest change among the canaries, in the units of `TOLERANCE`."""
    texts = await asyncio.gather(*(canary_ids(engine, model, c.messages, c.answer) for c in canaries))
    reads = await asyncio.gather(*(engine.read(lora or model, token_ids, rows) for token_ids in texts))
    # A shift of all rows alike changes no score, hence the deviation about the mean.
    return max(float(np.std(np.subtract(read, c.read))) for read, c in zip(reads, canaries, strict=True))


async def canary_ids(engine: Engine, model: str, messages: list[Json], answer: str) -> list[int]:
    return await engine.tokenize(model, messages) + await engine.tokenize(model, answer)
