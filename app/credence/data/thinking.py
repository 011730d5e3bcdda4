"""Whether a model thinks before it answers, and the tokens that it then needs."""

import logging

from credence.answers.wording import chat
from credence.engines.base import Engine, Json, ServedModel

logger = logging.getLogger(__name__)

_THOUGHT_TOKENS, _TRIAL_TOKENS = 4096, 8


async def thinks(engine: Engine, model: str, settings: Json) -> bool:
    """By the first tokens of one answer, under these fields of a request."""
    request = {"messages": chat(None, "What is 17 times 23?"), "temperature": 0, "max_tokens": _TRIAL_TOKENS}
    plain = {
        name: settings[name] for name in ("chat_template_kwargs", "reasoning_effort") if name in settings
    }
    reply = await engine.complete(request | plain | {"model": model})
    return any(delta.reasoning for delta in reply.deltas)


async def room_for_thoughts(engine: Engine, model: ServedModel, settings: Json) -> int:
    """The tokens to add to a limit that was meant for the answer alone."""
    if not await thinks(engine, model.name, settings):
        return 0
    room = min(_THOUGHT_TOKENS, model.context_length // 2)
    logger.info(
        "%s thinks, so each answer gets %d more tokens. --max-tokens sets another limit", model.name, room
    )
    return room
