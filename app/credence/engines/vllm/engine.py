"""A vLLM server, over its HTTP API alone."""

import asyncio
import math
import shlex
from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from pathlib import Path

from credence import metrics
from credence.concurrency import map_bounded
from credence.engines.base import Json, ServedModel, is_logprob
from credence.engines.http_client import HttpClient
from credence.engines.vllm.probes import (
    reads_spare_top_logprobs,
    require_lora_kept_apart,
    require_raw_logprobs,
    runs_without_lora,
)
from credence.engines.vllm.protocol import (
    as_chat_chunk,
    checked,
    expecting,
    read_logprobs,
    read_request,
    template_fields,
)
from credence.errors import EngineError, RequestError, UnfitEngine

_PROBE = "A word:"
_MOST_TOKENS_READ_SINGLY, _READS_AT_ONCE = 512, 8
_SLOTS_FOR_READS = 1 / 4


def lora_flags(folders: Sequence[Path]) -> str:
    """What makes vLLM load these LoRAs, each under its folder's name, and keep its last slot empty."""
    modules = [f"{folder.name}={folder.absolute()}" for folder in folders]
    flags = ["--enable-lora", "--max-loras", str(len(modules) + 1), "--lora-modules", *modules]
    return shlex.join(flags if modules else [])


class VllmEngine:
    def __init__(self, client: HttpClient, slots: int | None = None) -> None:
        """With `slots`, chats queue here and not in vLLM, so that a read finds a slot free."""
        self._client = client
        self._chats: AbstractAsyncContextManager[None] = (
            asyncio.Semaphore(slots - math.ceil(slots * _SLOTS_FOR_READS)) if slots else nullcontext()
        )
        self._urgency: Json = {}
        self._loras_kept_apart: set[str] = set()
        self._top_logprobs_are_safe = False
        self._prompt_logprobs_are_safe = False

    async def models(self) -> list[ServedModel]:
        reply = await self._client.call("models")
        with expecting("vLLM's list of models"):
            cards = {card["id"]: card for card in reply["data"]}
            models = []
            for name, card in cards.items():
                base = cards[card.get("parent") or name]
                parent = None if base is card else base["root"]
                models.append(ServedModel(name, card["root"], int(base["max_model_len"]), parent))
            return models

    async def check(self, model: ServedModel) -> None:
        self._loras_kept_apart.clear()
        probe = await self.tokenize(model.name, _PROBE)
        self._urgency = {"priority": -1}  # it counts under --scheduling-policy priority
        try:
            await self.read(model.name, probe, [0, 1])
        except RequestError:  # vLLM's API allows it to refuse a priority under another policy
            self._urgency = {}
            await self.read(model.name, probe, [0, 1])
        await require_raw_logprobs(self._client, model, probe)
        self._top_logprobs_are_safe = await reads_spare_top_logprobs(self._client, model, probe)
        self._prompt_logprobs_are_safe = await runs_without_lora(self._client, await self.models())

    async def complete(self, request: Json) -> Json:
        async with self._chats:
            return checked(await self._client.call("chat/completions", self._prepared(request)), "message")

    async def stream(self, request: Json, after: Sequence[int] = ()) -> AsyncGenerator[Json, None]:
        route, body = "chat/completions", self._prepared(request)
        if after:
            route, body = "completions", body | {"prompt": after, "logprobs": 0}
            del body["messages"]
        async with self._chats, aclosing(self._client.stream(route, body)) as chunks:
            async for chunk in chunks:
                yield checked(as_chat_chunk(chunk) if after else chunk, "delta")

    async def read(
        self, model: str, token_ids: Sequence[int], rows: Sequence[int], cache_salt: str | None = None
    ) -> list[float]:
        request = read_request(model, token_ids, rows) | self._urgency | {"cache_salt": cache_salt}
        reply = await self._client.call("completions", request)
        logprobs = read_logprobs(reply, rows)
        # vLLM tells this only with --enable-prompt-tokens-details.
        match reply:
            case {"usage": {"prompt_tokens_details": {"cached_tokens": int(cached)}}} if (
                0 <= cached <= len(token_ids)
            ):
                metrics.count_read(len(token_ids), cached)
        return logprobs

    async def token_logprobs(
        self, model: str, token_ids: Sequence[int], start: int, cache_salt: str | None = None
    ) -> list[tuple[str, float]]:
        if not self._prompt_logprobs_are_safe:
            return await self._read_each_token(model, token_ids, start, cache_salt)
        request = {"model": model, "prompt": token_ids, "max_tokens": 1, "prompt_logprobs": 0}
        reply = await self._client.call("completions", request | {"cache_salt": cache_salt})
        with expecting("the prompt's logprobs"):
            steps = zip(token_ids[start:], reply["choices"][0]["prompt_logprobs"][start:], strict=True)
            found = [
                (step[str(token)]["decoded_token"] or "", step[str(token)]["logprob"])
                for token, step in steps
            ]
        if not all(is_logprob(logprob) for _, logprob in found):
            raise EngineError("The engine gave a logprob that is not finite.")
        return found

    async def require_lora(self, name: str, folder: Path) -> None:
        models = {model.name: model for model in await self.models()}
        if name not in models:
            raise UnfitEngine(
                f"The adapter reads under a LoRA that vLLM has not loaded. Start vLLM with: "
                f"{lora_flags([folder])}"
            )
        if name not in self._loras_kept_apart:
            base = next(model for model in models.values() if not model.parent)
            await require_lora_kept_apart(self._client, base, models[name], await self.tokenize(name, _PROBE))
            self._loras_kept_apart.add(name)

    async def tokenize(self, model: str, source: str | list[Json], request: Json | None = None) -> list[int]:
        content: Json = {"prompt": source, "add_special_tokens": False}
        if not isinstance(source, str):
            content = template_fields(request or {}) | {"messages": source}
        reply = await self._client.call("../tokenize", {"model": model} | content)
        with expecting("token ids"):
            return list(reply["tokens"])

    async def _read_each_token(
        self, model: str, token_ids: Sequence[int], start: int, cache_salt: str | None
    ) -> list[tuple[str, float]]:
        if len(token_ids) - start > _MOST_TOKENS_READ_SINGLY:
            raise RequestError(
                f"This vLLM may have LoRAs enabled, where a given answer takes a read for each token and can "
                f"have at most {_MOST_TOKENS_READ_SINGLY}.",
                param="messages",
                code="context_length_exceeded",
            )

        async def one(index: int) -> tuple[str, float]:
            [logprob] = await self.read(model, token_ids[:index], [token_ids[index]], cache_salt)
            reply = await self._client.call("../detokenize", {"model": model, "tokens": [token_ids[index]]})
            with expecting("a token's text"):
                return reply["prompt"], logprob

        # The last goes first, and leaves every prefix in the cache.
        last = await one(len(token_ids) - 1)
        return [*await map_bounded(one, range(start, len(token_ids) - 1), _READS_AT_ONCE), last]

    def _prepared(self, request: Json) -> Json:
        if request.get("top_logprobs") and not self._top_logprobs_are_safe:
            raise RequestError(
                "This vLLM garbles `top_logprobs` while any answer is being scored. Leave the field "
                "out (`logprobs` alone is right), or run vLLM with its V2 model runner.",
                param="top_logprobs",
                code="unsupported_parameter",
            )
        if request.get("prompt_logprobs") is not None and not self._prompt_logprobs_are_safe:
            raise RequestError(
                "`prompt_logprobs` can bring down a vLLM that has LoRAs enabled, as this one may.",
                param="prompt_logprobs",
                code="unsupported_parameter",
            )
        if request.get("temperature") == 0 and (request.get("n") or 1) > 1:
            # OpenAI allows several greedy choices and vLLM does not. The best of one token is greedy.
            return request | {"temperature": 1.0, "top_k": 1}
        return request
