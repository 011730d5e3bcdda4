"""OpenAI's plain completion, as the engine's continuation of each prompt."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from itertools import accumulate

from credence.concurrency import gather_or_cancel
from credence.engines.base import Engine, Json
from credence.engines.deltas import Delta, joined
from credence.engines.embedded.options import unsupported
from credence.engines.prompts import Prompt, prompts_in

_DEFAULT_MAX_TOKENS = 16  # OpenAI's and vLLM's


async def text_completion(
    engine: Engine, encode: Callable[[Prompt], list[int]], request: Json, streamed: bool
) -> AsyncGenerator[Json, None]:
    model, alternatives, per_prompt = request["model"], request.get("logprobs"), request.get("n") or 1
    if request.get("echo") and alternatives is not None:
        raise unsupported("`echo` with `logprobs`", "echo")
    if request.get("max_tokens") == 0:
        raise unsupported("a `max_tokens` of 0", "max_tokens")
    prompts = await asyncio.to_thread(lambda: list(map(encode, prompts_in(request["prompt"]))))
    chat = {name: value for name, value in request.items() if name not in ("prompt", "echo")}
    chat |= {"messages": [], "max_tokens": request.get("max_tokens") or _DEFAULT_MAX_TOKENS}
    chat |= {"logprobs": alternatives is not None, "top_logprobs": alternatives}
    head = {"id": f"cmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
    lengths, generated = [0] * (len(prompts) * per_prompt), 0

    async def deltas_of(number: int) -> AsyncGenerator[Delta, None]:
        nonlocal generated
        echoed = await engine.detokenize(model, prompts[number]) if request.get("echo") else ""
        async with aclosing(engine.stream(chat, after=prompts[number])) as chunks:
            async for chunk in chunks:
                for delta in chunk.deltas:
                    delta.index += number * per_prompt
                    delta.content = delta.content if delta.token_ids else echoed  # a choice opens empty
                    generated += len(delta.token_ids)
                    yield delta

    async def whole_choices(number: int) -> list[Delta]:
        by_index: dict[int, list[Delta]] = {}
        async with aclosing(deltas_of(number)) as deltas:
            async for delta in deltas:
                by_index.setdefault(delta.index, []).append(delta)
        return list(map(joined, by_index.values()))

    def usage() -> Json:
        return {"usage": {"prompt_tokens": sum(map(len, prompts)), "completion_tokens": generated}}

    if not streamed:
        found = await gather_or_cancel(map(whole_choices, range(len(prompts))))
        yield head | {"choices": [_choice(delta, 0) for some in found for delta in some]} | usage()
        return
    for number in range(len(prompts)):
        async with aclosing(deltas_of(number)) as deltas:
            async for delta in deltas:
                yield head | {"choices": [_choice(delta, lengths[delta.index])]}
                lengths[delta.index] += sum(map(len, delta.tokens))
    yield head | {"choices": []} | usage()


def _choice(delta: Delta, offset: int) -> Json:
    choice = {"index": delta.index, "text": delta.content or "", "logprobs": None}
    if entries := delta.logprob_entries:
        return choice | {
            "finish_reason": delta.finish_reason,
            "logprobs": {
                "tokens": delta.tokens,
                "token_logprobs": [entry["logprob"] for entry in entries],
                "top_logprobs": [
                    {t["token"]: t["logprob"] for t in [*e["top_logprobs"], e]} for e in entries
                ],
                "text_offset": list(accumulate(map(len, delta.tokens[:-1]), initial=offset)),
            },
        }
    return choice | {"finish_reason": delta.finish_reason}
