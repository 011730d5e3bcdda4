"""`credence ask`."""

import logging
import re
from contextlib import AsyncExitStack

from credence.engines.base import Json
from credence.engines.http_client import HttpClient
from credence.errors import Unreachable
from credence.fitting.prompts import chat
from credence.settings import EngineSettings, ServerSettings

logger = logging.getLogger(__name__)

# A model's text must not be able to steer the terminal.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_REASONS = {
    "no_adapter": "this model has no adapter, so the score only ranks answers",
    "out_of_scope": "the request is unlike those that the adapter was fitted on",
    "truncated": "the answer was cut short",
    "read_failed": "the engine failed to score the answer",
}


async def ask(
    question: str, system: str | None, options: Json, url: str, api_key: str | None, may_load: bool
) -> None:
    """With `may_load`, the model is run in this process where no server listens at `url`."""
    request = options | {"messages": chat(system, question)}
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(HttpClient(url, api_key, "The server"))
        try:
            await client.call("models")
        except Unreachable:
            if not may_load:
                raise
            from credence.api.server import running_server  # not needed to ask a running server

            logger.info("No server listens at %s, so the model is loaded here", url)
            settings = ServerSettings(EngineSettings(options.get("model")), port=0)
            server = await stack.enter_async_context(running_server(settings))
            client = await stack.enter_async_context(HttpClient(server.url, peer="The server"))
        async for chunk in client.stream("chat/completions", request):
            for choice in chunk["choices"]:
                print(_CONTROL_CHARACTERS.sub("", choice["delta"].get("content") or ""), end="", flush=True)
                if choice["finish_reason"]:
                    print(f"\n\n{_described(choice['confidence'])}")


def _described(confidence: Json) -> str:
    score = "none" if confidence["score"] is None else f"{confidence['score']:.2f}"
    if confidence["calibrated"]:
        return f"Confidence: {score}"
    return f"Confidence: {score} (not calibrated: {_REASONS.get(confidence['reason'], confidence['reason'])})"
