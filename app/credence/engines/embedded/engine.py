"""The embedded engine's asynchronous face: requests become the scheduler's jobs."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pydantic_core
import torch
from tokenizers.decoders import DecodeStream
from torch.nn.functional import cross_entropy
from transformers import AutoTokenizer

from credence import metrics
from credence.engines.base import NEUTRAL_SAMPLING, Json, ServedModel, Tap
from credence.engines.deltas import Chunk, Delta, joined
from credence.engines.embedded.call_guide import CallGuide
from credence.engines.embedded.choice import Choice, ThoughtTags
from credence.engines.embedded.grammar import Grammars
from credence.engines.embedded.messages import template_messages
from credence.engines.embedded.network import load_network
from credence.engines.embedded.options import Options, PromptOptions, parse_options, parse_prompt_options
from credence.engines.embedded.scheduler import STEP_TOKENS, Job, Scheduler
from credence.engines.embedded.template import ChatTemplate
from credence.engines.embedded.text_completion import text_completion
from credence.engines.embedded.token_tree import Node
from credence.engines.embedded.tools import tool_use
from credence.engines.prompts import Prompt
from credence.engines.thoughts import CLOSING, OPENING
from credence.errors import CredenceError, EngineError, RequestError, unknown_model

# Tokens in the cache that all requests share, and so the longest context. 0.5 GB for the default model.
CACHE_TOKENS = 8192

# A text that is far too long is refused without the seconds that tokenizing it would take.
_MOST_CHARACTERS_A_TOKEN = 64

# vLLM takes these defaults from the model's generation_config.json, so we do too.
_MODEL_DEFAULTS = (*NEUTRAL_SAMPLING, "repetition_penalty")

_Result = TypeVar("_Result")


class EmbeddedEngine:
    def __init__(self, name: str, cache_tokens: int = CACHE_TOKENS) -> None:
        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(name)
            if not self._tokenizer.chat_template:
                raise CredenceError(f"{name} has no chat template. Choose an instruction-tuned model.")
            network = load_network(name, cache_tokens)
        except (OSError, ValueError) as error:
            raise CredenceError(f"Cannot load the model {name}: {error}") from error
        generation = network.generation_config.to_diff_dict()
        self._defaults = {key: generation[key] for key in _MODEL_DEFAULTS if key in generation}
        end_tokens = [self._tokenizer.eos_token_id, *np.ravel(generation.get("eos_token_id", [])).tolist()]
        self._end_tokens = frozenset(end_tokens)
        self._vocabulary_size: int = network.config.vocab_size
        self._model = ServedModel(name, name, min(network.config.max_position_embeddings, cache_tokens))
        self._grammars = Grammars(self._tokenizer, self._vocabulary_size)
        tags: Any = [self._tokenizer.backend_tokenizer.token_to_id(tag) for tag in (OPENING, CLOSING)]
        self._thought_tags = None if None in tags else ThoughtTags(*tags)
        self._template = ChatTemplate(self._tokenizer)
        self._network = network
        self.scheduler = Scheduler(network)

    def close(self) -> None:
        self.scheduler.stop()

    async def models(self) -> list[ServedModel]:
        return [self._model]

    async def check(self, model: ServedModel) -> None:
        """The network checked itself when it was loaded."""

    async def require_lora(self, name: str, folder: Path) -> None:
        if name not in self._network.loras.names:
            self._network.loras.load(name, folder)

    async def sampling_defaults(self, model: ServedModel) -> Json:
        return {name: self._defaults.get(name, neutral) for name, neutral in NEUTRAL_SAMPLING.items()}

    async def open_tap(self, model: str, layer: int | None) -> int:
        return self._network.open_tap(layer)

    async def tokenize(self, model: str, source: str | list[Json], request: Json | None = None) -> list[int]:
        self._check_name(model)
        return await asyncio.to_thread(self._encode, source, parse_prompt_options(request or {}))

    async def detokenize(self, model: str, token_ids: Sequence[int]) -> str:
        return str(self._tokenizer.backend_tokenizer.decode(list(token_ids), skip_special_tokens=False))

    async def complete(self, request: Json, tap: Tap | None = None) -> Chunk:
        async with aclosing(
            self.stream(request | {"stream_options": {"include_usage": True}}, tap)
        ) as stream:
            chunks = [chunk async for chunk in stream]
        by_choice: dict[int, list[Delta]] = {}
        for chunk in chunks:
            for delta in chunk.deltas:
                by_choice.setdefault(delta.index, []).append(delta)
        return replace(chunks[0], deltas=list(map(joined, by_choice.values())), usage=chunks[-1].usage)

    async def stream(
        self, request: Json, tap: Tap | None = None, after: Sequence[int] = ()
    ) -> AsyncGenerator[Chunk, None]:
        options = parse_options(request, self._defaults)
        self._check_name(options.model)
        if not all(0 <= token < self._vocabulary_size for token in options.logit_bias):
            raise RequestError("`logit_bias` names a token outside the vocabulary.", param="logit_bias")
        prompt = list(after) or await asyncio.to_thread(self._encode, options.messages, options)
        max_tokens = self._room_for_answer(options, len(prompt))
        choices = await asyncio.to_thread(self._choices, options, prompt, max_tokens, bool(after))
        chunk = partial(Chunk, f"chatcmpl-{uuid.uuid4().hex}", int(time.time()), options.model)
        mailbox = _Mailbox()

        def advance(choice: Choice, logits: torch.Tensor, path: list[Node]) -> int | None:
            delta = choice.step(logits, self._network.rows([path[-1].slot], tap) if tap else b"")
            token = None if delta.finish_reason else delta.token_ids[0]
            mailbox.put(delta)  # from here on, the event loop's thread may change it
            return token

        jobs = [Job(prompt.copy(), options.cache_salt, partial(advance, c), mailbox.put) for c in choices]
        with self._running(jobs):
            yield chunk([Delta(index, None if options.tools else "") for index in range(options.n)], prompt)
            unfinished, generated = options.n, 0
            while unfinished:
                delta = await mailbox.get()
                generated += 1
                unfinished -= delta.finish_reason is not None
                yield chunk([delta])
        if options.stream_options.get("include_usage"):
            yield chunk([], usage={"prompt_tokens": len(prompt), "completion_tokens": generated})

    def complete_text(self, request: Json, streamed: bool) -> AsyncGenerator[Json, None]:
        return text_completion(self, self._encode_prompt, request, streamed)

    async def read(
        self, model: str, token_ids: Sequence[int], rows: Sequence[int], cache_salt: str | None = None
    ) -> list[float]:
        lora = model if model in self._network.loras.names else None
        if not lora:
            self._check_name(model)
        logprobs = await self._look(
            token_ids, cache_salt, lambda logits, _: logits.log_softmax(-1)[list(rows)], lora
        )
        if not logprobs.isfinite().all():
            raise EngineError("The model gave a logprob that is not finite.")
        return logprobs.tolist()

    async def replay(
        self,
        model: str,
        token_ids: Sequence[int],
        start: int,
        cache_salt: str | None = None,
        tap: Tap | None = None,
    ) -> Delta:
        delta = Delta(0, token_ids=list(token_ids[start:]))

        def look(_: torch.Tensor, path: list[Node]) -> None:
            slots = [node.slot for node in path[start - 1 :]]
            delta.rows = self._network.rows(slots, tap) if tap else b""
            # In parts, since the logits of a long text would not fit in memory.
            for at in range(0, len(delta.token_ids), STEP_TOKENS):
                wanted = torch.tensor(delta.token_ids[at : at + STEP_TOKENS])
                logits = self._network.logits(slots[at : at + len(wanted)])
                delta.logprobs += (-cross_entropy(logits, wanted, reduction="none")).tolist()

        self._check_name(model)
        await self._look(token_ids, cache_salt, look)
        decoder = DecodeStream()
        delta.tokens = [
            decoder.step(self._tokenizer.backend_tokenizer, token) or "" for token in delta.token_ids
        ]
        return delta

    async def _look(
        self,
        token_ids: Sequence[int],
        salt: str | None,
        look: Callable[[torch.Tensor, list[Node]], _Result],
        lora: str | None = None,
    ) -> _Result:
        """What `look` makes of the next logits and the tokens' slots, on the scheduler's thread."""
        if not 0 < len(token_ids) < self._model.context_length:
            raise RequestError(f"{len(token_ids)} tokens leave no room for a read in this context.")
        if max(token_ids) >= self._vocabulary_size:
            raise RequestError("A token id lies outside the model's vocabulary.")
        mailbox = _Mailbox()
        job = Job(
            list(token_ids), salt, lambda *seen: mailbox.put(look(*seen)), mailbox.put, lora, urgent=True
        )
        with self._running([job]):
            result: _Result = await mailbox.get()
        metrics.count_read(len(token_ids), max(len(token_ids) - job.computed, 0))
        return result

    @contextmanager
    def _running(self, jobs: list[Job]) -> Iterator[None]:
        self.scheduler.submit(jobs)
        try:
            yield
        finally:
            for job in jobs:
                job.closed = True

    def _check_name(self, model: str) -> None:
        if model != self._model.name:
            raise unknown_model(model, [self._model.name])

    def _choices(self, options: Options, prompt: list[int], max_tokens: int, goes_on: bool) -> list[Choice]:
        # A continuation may start inside a call, so its text is left as it is.
        use = None if goes_on else tool_use(options.tools, options.tool_choice, options.parallel_tool_calls)
        if use and use.mode != "none":
            self._template.require_known_calls()
        grammar = self._grammars.compile(options.response_format, use)
        calls = use and self._grammars.for_calls(use, text_is_free=grammar is None)
        decoder, ends = self._tokenizer.backend_tokenizer, self._end_tokens
        guides = [CallGuide(use, calls, ends) if use and calls else None for _ in range(options.n)]
        return [
            Choice(index, options, prompt, max_tokens, decoder, ends, grammar, guide, self._thought_tags)
            for index, guide in enumerate(guides)
        ]

    def _encode(self, source: str | list[Json], options: PromptOptions) -> list[int]:
        if not isinstance(source, str):
            arguments, messages = options.template_arguments, template_messages(source)
            self._require_short(sum(len(message["content"]) for message in messages))
            calls = [message["tool_calls"] for message in messages if "tool_calls" in message]
            supplied = [calls, arguments.get("tools"), arguments.get("documents")]
            self._require_short(len(pydantic_core.to_json(supplied)))
            source = self._template.render(messages, arguments)
        self._require_short(len(source))
        # The batch call is the one that lets go of the interpreter lock.
        [encoding] = self._tokenizer.backend_tokenizer.encode_batch_fast([source], add_special_tokens=False)
        return list(encoding.ids)

    def _encode_prompt(self, prompt: Prompt) -> list[int]:
        """As vLLM encodes a plain prompt: with the tokenizer's opening token, if it has one."""
        if isinstance(prompt, str):
            self._require_short(len(prompt))
            return list(self._tokenizer.backend_tokenizer.encode_batch_fast([prompt])[0].ids)
        if max(prompt) >= self._vocabulary_size:
            raise RequestError("A token id lies outside the model's vocabulary.", param="prompt")
        return prompt

    def _require_short(self, characters: int) -> None:
        if characters > _MOST_CHARACTERS_A_TOKEN * self._model.context_length:
            raise self._too_long(f"the prompt has {characters} characters")

    def _room_for_answer(self, options: Options, prompt_tokens: int) -> int:
        room = self._model.context_length - prompt_tokens
        wanted = options.max_completion_tokens or options.max_tokens
        if (wanted or 1) > room:
            raise self._too_long(
                f"the prompt has {prompt_tokens} and the answer needs {wanted or 'at least 1'}"
            )
        return wanted or room

    def _too_long(self, reason: str) -> RequestError:
        return RequestError(
            f"This model's maximum context length is {self._model.context_length} tokens, but {reason}.",
            param="messages",
            code="context_length_exceeded",
        )


class _Mailbox:
    """Carries results and failures from the scheduler's thread to the event loop."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[Any] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()

    def put(self, item: object) -> None:
        with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
            self._loop.call_soon_threadsafe(self._queue.put_nowait, item)

    async def get(self) -> Any:
        item = await self._queue.get()
        if isinstance(item, RequestError):
            raise item
        if isinstance(item, Exception):
            raise EngineError(f"The embedded engine failed: {item}", status=500, quotes_peer=True) from item
        return item
