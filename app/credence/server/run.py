"""`credence serve`."""

import asyncio
import logging
import tempfile
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace

from prometheus_client import start_http_server

from credence import metrics
from credence.engines.selection import with_running_vllm
from credence.errors import CredenceError
from credence.server.lifecycle import adapters_for, engines_for, listen, open_backends, serving, url_of
from credence.server.workers import running_workers
from credence.settings import ServerSettings

logger = logging.getLogger(__name__)


async def serve(settings: ServerSettings) -> None:
    if settings.workers > 1 and not settings.engine.urls and settings.engine.kind == "embedded":
        raise CredenceError("--workers needs vLLM: each worker would load the embedded model again.")
    if settings.workers > 1 and settings.escalation and not settings.escalation.urls:
        raise CredenceError("--workers needs --escalate-url: each worker would load the larger model again.")
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen(settings))
        folder = (
            stack.enter_context(tempfile.TemporaryDirectory(prefix="credence-"))
            if settings.workers > 1
            else None
        )
        stack.enter_context(_metrics_port(settings, folder))
        if folder is None:
            backends = await stack.enter_async_context(open_backends(settings))
            await stack.enter_async_context(serving(backends, listener, settings))
        else:
            wanted = engines_for(settings, adapters_for(settings)[0])
            running = await stack.enter_async_context(with_running_vllm(wanted))
            shared = replace(
                settings, engine=replace(settings.engine, urls=running.urls, api_key=running.api_key)
            )
            async with open_backends(shared):
                pass  # what would stop every worker stops the command, and is said once
            await stack.enter_async_context(
                running_workers(listener, replace(shared, wait_for_engine=True), folder)
            )
        logger.info("Ready at %s", url_of(listener))
        await asyncio.Event().wait()


@contextmanager
def _metrics_port(settings: ServerSettings, shared_folder: str | None) -> Iterator[None]:
    if settings.metrics_port is None:
        yield
        return
    try:
        server, _ = start_http_server(settings.metrics_port, settings.host, metrics.registry(shared_folder))
    except OSError as error:
        raise CredenceError(
            f"Cannot listen on --metrics-port {settings.metrics_port}: {error.strerror}."
        ) from None
    with server:
        try:
            yield
        finally:
            server.shutdown()
