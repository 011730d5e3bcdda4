"""Finding out what a vLLM gets wrong, before it is given traffic."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import numpy as np

from credence.engines.base import MAX_ROWS_PER_READ, ServedModel, Tap, is_logprob
from credence.engines.http_client import HttpClient
from credence.engines.thoughts import OPENING
from credence.engines.vllm.protocol import expecting, read_logprobs, read_request
from credence.engines.vllm.tap import with_tap
from credence.errors import CredenceError, UnfitEngine

_LOGPROB_ROUNDING = 0.05


async def runs_without_lora(client: HttpClient, models: list[ServedModel]) -> bool:
    """Under --enable-lora, one request for `prompt_logprobs` kills vLLM 0.32's CPU build."""
    try:
        exposed = await client.text("../metrics")
    except CredenceError:
        return False
    has_lora = "vllm:lora_requests_info" in exposed or any(m.parent for m in models)
    return "vllm:" in exposed and not has_lora


async def require_raw_logprobs(client: HttpClient, model: ServedModel, prompt: list[int]) -> None:
    """Logprobs taken after temperature would make every greedy answer look certain."""
    request = {"model": model.name, "prompt": prompt, "max_tokens": 1, "logprobs": 0}
    reply = await client.call("completions", request | {"temperature": 0.5, "top_k": 1})
    with expecting("a logprob"):
        logprobs = reply["choices"][0]["logprobs"]
        is_raw = logprobs["token_logprobs"][0] < -1e-6
        if logprobs["tokens"][0].startswith("token_id:"):
            raise UnfitEngine(
                "Scoring needs each token's text. Start vLLM without --return-tokens-as-token-ids."
            )
    if not is_raw:
        raise UnfitEngine(
            "The engine's logprobs are not the model's own. Start vLLM with --logprobs-mode raw_logprobs."
        )


async def require_open_thoughts_parsed(client: HttpClient, model: ServedModel) -> None:
    """Where the template opens the thoughts, nothing in a stream shows that its text is no answer yet."""
    request = {"model": model.name, "messages": [{"role": "user", "content": "What is 17 times 23?"}]}
    with expecting("a prompt and its answer"):
        token_ids = (await client.call("../tokenize", request))["tokens"]
        prompt = (await client.call("../detokenize", {"model": model.name, "tokens": token_ids}))["prompt"]
        if not prompt.rstrip().endswith(OPENING):
            return
        reply = await client.call("chat/completions", request | {"max_tokens": 4, "temperature": 0})
        if reply["choices"][0]["message"].get("content"):
            raise UnfitEngine(
                f"{model.name} thinks before it answers, and vLLM sends the thoughts as the answer. "
                "Start vLLM with --reasoning-parser deepseek_r1."
            )


async def require_tapped_logprobs(client: HttpClient, model: str, prompt: list[int], tap: Tap) -> None:
    """The logprob that the plugin carries must be vLLM's own, since it stands in for that."""
    request = {"model": model, "prompt": prompt, "max_tokens": 1, "logprobs": 0, "temperature": 0}
    reply = await client.call("completions", with_tap(request, tap))
    match reply:
        case {"tap": [{"logprobs": [float(carried)]}], "choices": [{"logprobs": {"token_logprobs": [own]}}]}:
            if is_logprob(own) and abs(carried - own) < _LOGPROB_ROUNDING:
                return
    raise UnfitEngine("The plugin's logprobs are not vLLM's own.")


async def reads_spare_top_logprobs(client: HttpClient, model: ServedModel, prompt: list[int]) -> bool:
    """vLLM's V1 model runner overwrites the top logprobs of requests that share a batch with a read."""
    bystander = {"model": model.name, "prompt": prompt, "max_tokens": 2, "logprobs": 3, "temperature": 0}
    async with _while_reading(client, model, prompt):
        reply = await client.call("completions", bystander | {"return_tokens_as_token_ids": True})
    with expecting("top logprobs"):
        steps = reply["choices"][0]["logprobs"]["top_logprobs"]
        return all(len(step) >= 3 and all(map(is_logprob, step.values())) for step in steps)


async def require_lora_kept_apart(
    client: HttpClient, base: ServedModel, lora: ServedModel, prompt: list[int]
) -> None:
    """vLLM 0.32's CPU build applies the LoRA in its last slot to a whole batch, which changes answers."""
    rows = list(range(MAX_ROWS_PER_READ))

    async def read(model: ServedModel) -> np.ndarray:
        reply = await client.call("completions", read_request(model.name, prompt, rows))
        return np.array(read_logprobs(reply, rows))

    alone, under_lora = await read(base), await read(lora)
    async with _while_reading(client, lora, prompt):
        beside = await read(base)
    if np.std(beside - under_lora) < np.std(beside - alone) / 2:
        raise UnfitEngine(
            "This vLLM applies the adapter's LoRA to answers that share a batch with a read. Start it with "
            "--max-loras one above its number of LoRAs, or use vLLM 0.36 or later."
        )


@asynccontextmanager
async def _while_reading(client: HttpClient, model: ServedModel, prompt: list[int]) -> AsyncIterator[None]:
    """Every batch holds a read of `model` meanwhile."""
    endless = {"max_tokens": min(model.context_length - len(prompt), 1000), "ignore_eos": True}
    long_read = client.stream("completions", read_request(model.name, prompt, [0, 1]) | endless)
    async with aclosing(long_read):
        await anext(long_read, None)
        yield
