"""Short chats with known reads, which expose other weights or another template under a known name."""

import re
import time
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import numpy as np
from pydantic import BaseModel

from credence.concurrency import gather_or_cancel, map_bounded
from credence.engines.base import Engine, Json, Tap
from credence.hashing import digest

# Root mean square change of a read, in nats. docs/how-it-works.md has the measurements behind it.
TOLERANCE = 0.3
# The same for the tap's rows, over their own root mean square. Rows of another token differ by about 1.
TAP_TOLERANCE = 0.3

# As the templates of SmolLM3, Llama 3.2, Granite 3 and gpt-oss print today's date.
_DATE_FORMATS = ("%d %B %Y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%d")
_DATE = re.compile(r"\d\d? [A-Z][a-z]+ \d{4}|[A-Z][a-z]+ \d\d?, \d{4}|\d{4}-\d\d-\d\d")
_FIRST_DAY = date(2026, 12, 1)  # no canary was recorded earlier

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
    token_ids: list[int] = []  # of the chat as it was rendered then. Format 3 lacks them: see `pin_canaries`


async def tokenizer_hash(engine: Engine, model: str) -> str:
    """Taken through the engine, so the gateway needs none of the model's files."""
    token_ids = await engine.tokenize(model, _TOKENIZER_PROBE)
    return digest(str(token_ids), 16)


async def record_canaries(
    engine: Engine, model: str, rows: list[int], earlier: Sequence[Canary] = ()
) -> list[Canary]:
    """They keep the token ids of `earlier` ones, for which heads of the tap may hold rows."""
    known = {canary.answer: canary.token_ids for canary in earlier}

    async def record(messages: list[Json], answer: str) -> Canary:
        token_ids = known.get(answer) or await _rendered(engine, model, messages, answer)
        read = np.round(await engine.read(model, token_ids, rows), 3).tolist()
        return Canary(messages=messages, answer=answer, read=read, token_ids=token_ids)

    return [await record(*chat) for chat in _CHATS]


async def pin_canaries(engine: Engine, model: str, rows: list[int], canaries: list[Canary]) -> list[Canary]:
    """The canaries with token ids. For any without, a date in the template is the one that fits them best."""
    if all(canary.token_ids for canary in canaries):
        return canaries
    today = [await _rendered(engine, model, canary.messages, canary.answer) for canary in canaries]
    texts = [await engine.detokenize(model, token_ids) for token_ids in today]

    async def on(day: str | None, count: int) -> list[Canary]:
        found = (
            today if day is None else [await engine.tokenize(model, _DATE.sub(day, t)) for t in texts[:count]]
        )
        return [
            c.model_copy(update={"token_ids": ids}) for c, ids in zip(canaries[:count], found, strict=False)
        ]

    async def drift(day: str | None) -> float:
        return await canary_drift(engine, model, rows, await on(day, 1))

    days = [None, *_earlier_days(texts[0])]
    best = days[int(np.argmin(await map_bounded(drift, days, 8)))] if days[1:] else None
    return await on(best, len(canaries))


async def canary_drift(engine: Engine, model: str, rows: list[int], canaries: list[Canary]) -> float:
    """The largest change among pinned canaries, in the units of `TOLERANCE`."""
    reads = await gather_or_cancel(engine.read(model, canary.token_ids, rows) for canary in canaries)
    # A shift of all rows alike changes no score, hence the deviation about the mean.
    return max(float(np.std(np.subtract(read, c.read))) for read, c in zip(reads, canaries, strict=True))


async def has_same_template(engine: Engine, model: str, canaries: list[Canary]) -> bool:
    """Whether the engine renders pinned canaries as they were rendered, but for dates."""

    async def is_same(canary: Canary) -> bool:
        both = [canary.token_ids, await _rendered(engine, model, canary.messages, canary.answer)]
        return (
            both[0] == both[1] or len({_DATE.sub("", await engine.detokenize(model, i)) for i in both}) == 1
        )

    return all(await gather_or_cancel(map(is_same, canaries)))


async def tapped_canaries(engine: Engine, model: str, tap: Tap, canaries: Sequence[Canary]) -> np.ndarray:
    """The tap's row after each canary. It is empty where the engine sent none."""
    deltas = await gather_or_cancel(
        engine.replay(model, c.token_ids, len(c.token_ids), tap=tap) for c in canaries
    )
    return np.frombuffer(b"".join(delta.rows for delta in deltas), "<f4")


async def _rendered(engine: Engine, model: str, messages: list[Json], answer: str) -> list[int]:
    return await engine.tokenize(model, messages) + await engine.tokenize(model, answer)


def _earlier_days(text: str) -> Iterator[str]:
    """Each day since canaries were first recorded, spelled as the date in `text` is."""
    for found in _DATE.findall(text)[:1]:
        for layout in _DATE_FORMATS:
            try:
                shown = date(*time.strptime(found, layout)[:3])
            except ValueError:
                continue
            for back in range(1, (shown - _FIRST_DAY).days + 1):
                yield (shown - timedelta(back)).strftime(layout)
