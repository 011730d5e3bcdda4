"""Which of two questions, or of two answers, is the likelier to be right."""

import numpy as np

from credence.adapter.lora import pair_chat, pair_logit
from credence.concurrency import gather_or_cancel
from credence.engines.base import Json
from credence.scoring.assessment import require_room
from credence.scoring.scorer import Scorer


def chance_of_first(a: float, b: float) -> float:
    """That the first is the right one where just one is, if the two are independent."""
    first, second = a * (1 - b), b * (1 - a)
    return first / (first + second) if first + second else 0.5


async def said_chance_of_first(scorer: Scorer, a: Json, b: Json) -> float:
    """The same, as a LoRA that was trained on pairs says it."""
    lora = scorer.lora_for("pairwise", param="method")

    async def read(first: Json, second: Json) -> list[float]:
        chat = pair_chat(first["messages"], second["messages"])
        token_ids = await scorer.engine.tokenize(scorer.model.name, chat, a)
        require_room(scorer.model, len(token_ids))
        return await scorer.engine.read(lora.name, token_ids, lora.side_rows, a.get("cache_salt"))

    return float(lora.pairwise(pair_logit(np.array(await gather_or_cancel([read(a, b), read(b, a)])))))
