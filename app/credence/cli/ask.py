"""`credence ask`."""

import logging
from contextlib import AsyncExitStack
from typing import Annotated, Any

from typer import Argument, Option

from credence.cli import options as shared
from credence.cli.running import run
from credence.errors import Unreachable
from credence.settings import EngineSettings, ServerSettings

logger = logging.getLogger(__name__)


def ask(
    question: Annotated[str, Argument()],
    system: shared.System = None,
    model: shared.Model = None,
    temperature: Annotated[float | None, Option(min=0, max=2, help="Default: 0, or 1 in a vote.")] = None,
    max_tokens: Annotated[int, Option(min=1, help="The longest answer.")] = 512,
    threshold: Annotated[float, Option(min=0, max=1, help="Scores under this are marked as doubtful.")] = 0.5,
    vote: Annotated[
        int | None, Option(min=2, max=64, metavar="SAMPLES", help="Hold a vote, and show its clusters.")
    ] = None,
    url: Annotated[
        str | None,
        Option(envvar="CREDENCE_URL", help="A Credence server. Default: the local one, if it runs."),
    ] = None,
    port: Annotated[int, Option(envvar="CREDENCE_PORT", help="The local server's port.")] = 8000,
    api_key: shared.ApiKey = None,
) -> None:
    """Ask one question, and print the answer and its confidence."""
    messages = [{"role": "system", "content": system}] * bool(system) + [
        {"role": "user", "content": question}
    ]
    request: dict[str, Any] = {"model": model, "messages": messages, "max_tokens": max_tokens}
    request |= {"temperature": float(bool(vote)) if temperature is None else temperature}
    run(_ask(request, vote, threshold, url or f"http://127.0.0.1:{port}/v1", api_key, may_load=not url), "")


async def _ask(
    request: dict[str, Any], vote: int | None, threshold: float, url: str, api_key: str | None, may_load: bool
) -> None:
    """With `may_load`, the model is run in this process where no server listens at `url`."""
    from rich.console import Console
    from rich.live import Live

    from credence.cli.terminal import AnswerView
    from credence.engines.http_client import HttpClient

    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(HttpClient(url, api_key, "The server"))
        try:
            await client.call("models")
        except Unreachable:
            if not may_load:
                raise
            from credence.server.lifecycle import running_server  # not needed to ask a running server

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
