"""`credence ask`."""

import logging
from contextlib import AsyncExitStack

from rich.console import Console
from rich.live import Live

from credence.commands.terminal import AnswerView
from credence.engines.base import Json
from credence.engines.http_client import HttpClient
from credence.errors import Unreachable
from credence.settings import EngineSettings, ServerSettings

logger = logging.getLogger(__name__)


async def ask(
    request: Json, vote: int | None, threshold: float, url: str, api_key: str | None, may_load: bool
) -> None:
    """With `may_load`, the model is run in this process where no server listens at `url`."""
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(HttpClient(url, api_key, "The server"))
        try:
            await client.call("models")
        except Unreachable:
            if not may_load:
                raise
            from credence.api.server import running_server  # not needed to ask a running server

            logger.info("No server listens at %s, so the model is loaded here", url)
            settings = ServerSettings(EngineSettings(request.get("model")), port=0)
            server = await stack.enter_async_context(running_server(settings))
            client = await stack.enter_async_context(HttpClient(server.url, peer="The server"))
        route, body = (
            ("tts/self-consistency", request | {"max_samples": vote})
            if vote
            else ("chat/completions", request)
        )
        view, console = AnswerView(threshold), Console()
        try:
            # A score arrives after its paragraph, so a terminal is redrawn. A pipe gets the finished text.
            with Live(view, console=console if console.is_terminal else Console(quiet=True), transient=True):
                async for chunk in client.stream(route, body):
                    view.feed(chunk)
        finally:
            console.print(view, soft_wrap=True)
