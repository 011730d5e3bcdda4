"""Any OpenAI-compatible server, which answers chats and offers nothing that a score needs."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from credence.engines.base import Json
from credence.engines.deltas import Chunk
from credence.engines.http_client import HttpClient
from credence.engines.vllm.replies import ReplyParser
from credence.errors import RequestError

# OpenAI refuses a field that it does not know, such as vLLM's `top_k` and `cache_salt`.
_OPENAI_FIELDS = frozenset(
    "messages temperature top_p max_tokens max_completion_tokens stop seed presence_penalty "
    "frequency_penalty logprobs top_logprobs response_format tools tool_choice parallel_tool_calls "
    "functions function_call reasoning_effort verbosity stream_options".split()
)
# Without one of these, the model would answer another question than the one that was asked.
_PART_OF_THE_QUESTION = ("documents", "structured_outputs", "continue_final_message")


@dataclass(frozen=True)
class HostedModel:
    client: HttpClient
    name: str

    def require_support(self, request: Json) -> None:
        for name in filter(request.get, _PART_OF_THE_QUESTION):
            raise RequestError(f"{self.name} is not served by vLLM, so it cannot take `{name}`.", param=name)

    async def complete(self, request: Json) -> Chunk:
        parser = ReplyParser(1, tapped=False)
        chunk = parser.feed(await self.client.call("chat/completions", self._standard(request)), "message")
        parser.flush()
        return chunk

    async def stream(self, request: Json) -> AsyncGenerator[Chunk, None]:
        parser = ReplyParser(1, tapped=False)
        async with aclosing(self.client.stream("chat/completions", self._standard(request))) as replies:
            async for reply in replies:
                yield parser.feed(reply, "delta")
        parser.flush()

    def _standard(self, request: Json) -> Json:
        return {name: request[name] for name in request if name in _OPENAI_FIELDS} | {"model": self.name}
