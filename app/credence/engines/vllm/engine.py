"""A vLLM server, over its HTTP API alone."""

import asyncio
import math
import shlex
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, nullcontext
from pathlib import Path
from typing import TypeVar

from credence import metrics
from credence.concurrency import map_bounded
from credence.engines.base import Json, ServedModel, Tap, is_logprob
from credence.engines.deltas import Chunk, Delta
from credence.engines.http_client import HttpClient
from credence.engines.thoughts import OPENING
from credence.engines.vllm import tap as plugin
from credence.engines.vllm.probes import (
    reads_spare_top_logprobs,
    require_lora_kept_apart,
    require_open_thoughts_parsed,
    require_raw_logprobs,
    require_tapped_logprobs,
    runs_without_lora,
)
from credence.engines.vllm.protocol import expecting, read_logprobs, read_request, template_fields
from credence.engines.vllm.replies import ReplyParser, text_completion
from credence.engines.vllm.sampling import sampling_defaults
from credence.errors import EngineError, RequestError, UnfitEngine

_Result = TypeVar("_Result")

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
        self._splits_thoughts = False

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
        self._splits_thoughts = len(await self.tokenize(model.name, OPENING)) == 1
        if self._splits_thoughts:
            await require_open_thoughts_parsed(self._client, model)

    async def sampling_defaults(self, model: ServedModel) -> Json:
        return await sampling_defaults(self._client, model.parent or model.root)

    async def open_tap(self, model: str, layer: int | None) -> int:
        layer = await plugin.tapped_layer(self._client, layer)
        await require_tapped_logprobs(self._client, model, await self.tokenize(model, _PROBE), Tap(layer))
        return layer

    async def complete(self, request: Json, tap: Tap | None = None) -> Chunk:
        async with self._chats:
            reply, tapped = await self._tapping(
                lambda body: self._client.call("chat/completions", body), self._prepared(request), tap
            )
        parser = ReplyParser(request.get("n") or 1, tapped, self._splits_thoughts)
        chunk = parser.feed(reply, "message")
        parser.flush()
        return chunk

    async def stream(
        self, request: Json, tap: Tap | None = None, after: Sequence[int] = ()
    ) -> AsyncGenerator[Chunk, None]:
        route, text, prepared = "chat/completions", "delta", self._prepared(request)
        if after:
            route, text, prepared = "completions", "text", prepared | {"prompt": after}
            del prepared["messages"]
        async with self._chats, AsyncExitStack() as stack:

            async def begin(body: Json) -> tuple[Json | None, AsyncGenerator[Json, None]]:
                if after and body.get("logprobs"):  # on that route it counts alternatives
                    body = body | {"logprobs": 0}
                replies = await stack.enter_async_context(aclosing(self._client.stream(route, body)))
                return await anext(replies, None), replies

            (first, replies), tapped = await self._tapping(begin, prepared, tap)
            parser = ReplyParser(request.get("n") or 1, tapped, self._splits_thoughts and not after)
            if first is not None:
                yield parser.feed(first, text)
            async for reply in replies:
                yield parser.feed(reply, text)
            parser.flush()

    async def complete_text(self, request: Json, streamed: bool) -> AsyncGenerator[Json, None]:
        alternatives = request.get("logprobs")
        # The checks know these two by the names that they have in a chat.
        as_in_a_chat = {"top_logprobs": alternatives}
        if request.get("echo") and alternatives is not None:
            as_in_a_chat["prompt_logprobs"] = alternatives
        self._prepared(request | as_in_a_chat)
        async with self._chats:
            if not streamed:
                yield text_completion(await self._client.call("completions", self._prepared(request)))
                return
            async with aclosing(self._client.stream("completions", self._prepared(request))) as replies:
                async for reply in replies:
                    yield text_completion(reply)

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

    async def replay(
        self,
        model: str,
        token_ids: Sequence[int],
        start: int,
        cache_salt: str | None = None,
        tap: Tap | None = None,
    ) -> Delta:
        delta = Delta(0, token_ids=list(token_ids[start:]))
        in_one_pass = bool(delta.token_ids) and self._prompt_logprobs_are_safe
        found: list[tuple[str, float]] = []
        if delta.token_ids and not in_one_pass:
            found = await self._read_each_token(model, token_ids, start, cache_salt)
        if in_one_pass or tap:
            request: Json = {"model": model, "prompt": token_ids, "max_tokens": 1, "cache_salt": cache_salt}
            request |= self._urgency | {"temperature": 0} | ({"prompt_logprobs": 0} if in_one_pass else {})
            reply, tapped = await self._tapping(
                lambda body: self._client.call("completions", body), request, tap, start - 1
            )
            delta.rows = plugin.rows_in(reply) if tapped else b""
            found = _prompt_logprobs(reply, token_ids, start) if in_one_pass else found
        delta.tokens, delta.logprobs = [token for token, _ in found], [logprob for _, logprob in found]
        return delta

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

    async def detokenize(self, model: str, token_ids: Sequence[int]) -> str:
        reply = await self._client.call("../detokenize", {"model": model, "tokens": token_ids})
        with expecting("a token's text"):
            return str(reply["prompt"])

    async def _tapping(
        self,
        send: Callable[[Json], Awaitable[_Result]],
        request: Json,
        tap: Tap | None,
        prompt_from: int | None = None,
    ) -> tuple[_Result, bool]:
        """What `send` gives, and whether it is tapped. If the plugin has gone, logprobs stand in."""
        if tap is None:
            return await send(request), False
        for is_new in (False, True):
            try:
                if is_new:
                    await plugin.upload(self._client, tap)
                return await send(plugin.with_tap(request, tap, prompt_from)), True
            except RequestError as error:
                if not plugin.is_unknown_tap(error):
                    raise
        return await send(request | ({"logprobs": True} if prompt_from is None else {})), False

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
            return await self.detokenize(model, token_ids[index : index + 1]), logprob

        # The last goes first, and leaves every prefix in the cache.
        last = await one(len(token_ids) - 1)
        return [*await map_bounded(one, range(start, len(token_ids) - 1), _READS_AT_ONCE), last]

    def _prepared(self, request: Json) -> Json:
        plugin.require_no_tap(request)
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


def _prompt_logprobs(reply: Json, token_ids: Sequence[int], start: int) -> list[tuple[str, float]]:
    with expecting("the prompt's logprobs"):
        steps = zip(token_ids[start:], reply["choices"][0]["prompt_logprobs"][start:], strict=True)
        entries = [step[str(token)] for token, step in steps]
        found = [(str(entry["decoded_token"] or ""), entry["logprob"]) for entry in entries]
    if not all(is_logprob(logprob) for _, logprob in found):
        raise EngineError("The engine gave a logprob that is not finite.")
    return found
