"""A vLLM server, over its HTTP API alone."""

import asyncio
import math
import shlex
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, contextmanager, nullcontext
from pathlib import Path

from credence import metrics
from credence.engines.base import Json, ServedModel, is_logprob
from credence.engines.chunks import HEAD_FIELDS
from credence.engines.http_client import HttpClient
from credence.errors import EngineError, RequestError, UnfitEngine

_PROBE = "A word:"
_HEAD = frozenset(HEAD_FIELDS)
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError)
_SLOTS_FOR_READS = 1 / 4


def lora_flags(folders: Sequence[Path]) -> str:
    """What makes vLLM load these LoRAs, each under its folder's name."""
    modules = [f"{folder.name}={folder.absolute()}" for folder in folders]
    return shlex.join(["--enable-lora", "--lora-modules", *modules] if modules else [])


class VllmEngine:
    def __init__(self, client: HttpClient, slots: int | None = None) -> None:
        """With `slots`, chats queue here and not in vLLM, so that a read finds a slot free."""
        self._client = client
        self._chats: AbstractAsyncContextManager[None] = (
            asyncio.Semaphore(slots - math.ceil(slots * _SLOTS_FOR_READS)) if slots else nullcontext()
        )
        self._urgency: Json = {}
        self._top_logprobs_are_safe = False

    async def models(self) -> list[ServedModel]:
        reply = await self._client.call("models")
        with _expecting("vLLM's list of models"):
            cards = {card["id"]: card for card in reply["data"]}
            models = []
            for name, card in cards.items():
                base = cards[card.get("parent") or name]
                parent = None if base is card else base["root"]
                models.append(ServedModel(name, card["root"], int(base["max_model_len"]), parent))
            return models

    async def check(self, model: ServedModel) -> None:
        probe = await self.tokenize(model.name, _PROBE)
        self._urgency = {"priority": -1}  # it counts under --scheduling-policy priority
        try:
            await self.read(model.name, probe, [0, 1])
        except RequestError:  # vLLM's API allows it to refuse a priority under another policy
            self._urgency = {}
            await self.read(model.name, probe, [0, 1])
        await self._check_raw_logprobs(model)
        self._top_logprobs_are_safe = await self._reads_spare_top_logprobs(model)

    async def complete(self, request: Json) -> Json:
        async with self._chats:
            return _checked(await self._client.call("chat/completions", self._prepared(request)), "message")

    async def stream(self, request: Json, after: Sequence[int] = ()) -> AsyncGenerator[Json, None]:
        route, body = "chat/completions", self._prepared(request)
        if after:
            route, body = "completions", body | {"prompt": after, "logprobs": 0}
            del body["messages"]
        async with self._chats, aclosing(self._client.stream(route, body)) as chunks:
            async for chunk in chunks:
                yield _checked(_as_chat_chunk(chunk) if after else chunk, "delta")

    async def read(
        self, model: str, token_ids: Sequence[int], rows: Sequence[int], cache_salt: str | None = None
    ) -> list[float]:
        request = _read_request(model, token_ids, rows) | self._urgency | {"cache_salt": cache_salt}
        reply = await self._client.call("completions", request)
        try:
            found = reply["choices"][0]["logprobs"]["top_logprobs"][0]
            logprobs = [found[f"token_id:{row}"] for row in rows]
        except (LookupError, TypeError):
            raise UnfitEngine(
                "The engine ignores `logprob_token_ids`, which scoring needs. Use vLLM 0.32 or later, "
                "with no proxy in between that drops unknown fields."
            ) from None
        if not all(map(is_logprob, logprobs)):
            raise EngineError("The engine gave a logprob that is not finite.")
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
        request = {"model": model, "prompt": token_ids, "max_tokens": 1, "prompt_logprobs": 0}
        reply = await self._client.call("completions", request | {"cache_salt": cache_salt})
        with _expecting("the prompt's logprobs"):
            steps = zip(token_ids[start:], reply["choices"][0]["prompt_logprobs"][start:], strict=True)
            found = [
                (step[str(token)]["decoded_token"] or "", step[str(token)]["logprob"])
                for token, step in steps
            ]
        if not all(is_logprob(logprob) for _, logprob in found):
            raise EngineError("The engine gave a logprob that is not finite.")
        return found

    async def require_lora(self, name: str, folder: Path) -> None:
        if all(model.name != name for model in await self.models()):
            raise UnfitEngine(
                f"The adapter reads under a LoRA that vLLM has not loaded. Start vLLM with: "
                f"{lora_flags([folder])}"
            )

    async def tokenize(self, model: str, source: str | list[Json], request: Json | None = None) -> list[int]:
        content: Json = {"prompt": source, "add_special_tokens": False}
        if not isinstance(source, str):
            content = _template_fields(request or {}) | {"messages": source}
        reply = await self._client.call("../tokenize", {"model": model} | content)
        with _expecting("token ids"):
            return list(reply["tokens"])

    def _prepared(self, request: Json) -> Json:
        if request.get("top_logprobs") and not self._top_logprobs_are_safe:
            raise RequestError(
                "This vLLM garbles `top_logprobs` while any answer is being scored. Leave the field "
                "out (`logprobs` alone is right), or run vLLM with its V2 model runner.",
                param="top_logprobs",
                code="unsupported_parameter",
            )
        if request.get("temperature") == 0 and (request.get("n") or 1) > 1:
            # OpenAI allows several greedy choices and vLLM does not. The best of one token is greedy.
            return request | {"temperature": 1.0, "top_k": 1}
        return request

    async def _check_raw_logprobs(self, model: ServedModel) -> None:
        """Logprobs taken after temperature would make every greedy answer look certain."""
        prompt = await self.tokenize(model.name, _PROBE)
        request = {"model": model.name, "prompt": prompt, "max_tokens": 1, "logprobs": 0}
        reply = await self._client.call("completions", request | {"temperature": 0.5, "top_k": 1})
        with _expecting("a logprob"):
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

    async def _reads_spare_top_logprobs(self, model: ServedModel) -> bool:
        """vLLM's V1 model runner overwrites the top logprobs of requests that share a batch with a read."""
        prompt = await self.tokenize(model.name, _PROBE)
        endless = {"max_tokens": min(model.context_length - len(prompt), 1000), "ignore_eos": True}
        bystander = {"model": model.name, "prompt": prompt, "max_tokens": 2, "logprobs": 3, "temperature": 0}
        long_read = self._client.stream("completions", _read_request(model.name, prompt, [0, 1]) | endless)
        async with aclosing(long_read):
            await anext(long_read, None)
            reply = await self._client.call("completions", bystander | {"return_tokens_as_token_ids": True})
        with _expecting("top logprobs"):
            steps = reply["choices"][0]["logprobs"]["top_logprobs"]
            return all(len(step) >= 3 and all(map(is_logprob, step.values())) for step in steps)


def _template_fields(request: Json) -> Json:
    """/tokenize lacks two fields that the chat route hands to the template."""
    given = {name: value for name, value in request.items() if value is not None}
    arguments: Json = {name: given[name] for name in ("documents", "reasoning_effort") if name in given}
    if "reasoning_effort" in given:
        arguments["enable_thinking"] = given["reasoning_effort"] != "none"
    fields = {name: given[name] for name in ("tools", "chat_template") if name in given}
    return fields | {"chat_template_kwargs": arguments | given.get("chat_template_kwargs", {})}


def _read_request(model: str, token_ids: Sequence[int], rows: Sequence[int]) -> Json:
    return {
        "model": model,
        "prompt": token_ids,
        "max_tokens": 1,
        "temperature": 0,
        "logprobs": 0,
        "logprob_token_ids": rows,
        "return_tokens_as_token_ids": True,
    }


def _as_chat_chunk(chunk: Json) -> Json:
    with _expecting("a completion"):
        for choice in chunk["choices"]:
            logprobs = choice.get("logprobs") or {"tokens": [], "token_logprobs": []}
            pairs = zip(logprobs["tokens"], logprobs["token_logprobs"], strict=True)
            choice["logprobs"] = {"content": [{"token": token, "logprob": value} for token, value in pairs]}
            choice["delta"] = {"content": choice.pop("text")}
    return chunk


def _checked(reply: Json, body: str) -> Json:
    """Refuse what has not OpenAI's shape, and leave only finish reasons that its clients know."""
    try:  # this runs for each token, where `_expecting` would cost more than the checks
        if not reply.keys() >= _HEAD or not isinstance(reply["choices"], list):
            raise ValueError
        for choice in reply["choices"]:
            if not isinstance(choice["index"], int) or not isinstance(choice[body].get("content") or "", str):
                raise ValueError
            reason = choice.get("finish_reason")
            if reason in ("abort", "error"):
                raise EngineError(f"The engine gave up on the answer ({reason}).")
            if reason == "repetition":
                choice["finish_reason"] = "length"
    except _MISSHAPEN:
        raise _lacking("choices") from None
    return reply


@contextmanager
def _expecting(what: str) -> Iterator[None]:
    try:
        yield
    except _MISSHAPEN:
        raise _lacking(what) from None


def _lacking(what: str) -> EngineError:
    return EngineError(f"The engine's reply does not hold {what}. Is it a vLLM server?")
