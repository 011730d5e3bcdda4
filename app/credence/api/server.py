"""Bringing the server up: the port, the engine, the checks, and only then traffic."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import uvicorn
from yarl import URL

from credence.api.app import create_app
from credence.api.gateway import Gateway
from credence.api.service import Service
from credence.engines.selection import open_engine
from credence.errors import CredenceError
from credence.sampling.abstention import Procedure, least_score
from credence.sampling.embedder import Embedder
from credence.scoring.adapter import load_adapter
from credence.scoring.options import ConfidenceOptions
from credence.scoring.scope import DEFAULT_TEMPERATURE
from credence.settings import ServerSettings

_DRAIN_SECONDS = 20


@dataclass(frozen=True)
class RunningServer:
    url: str  # the OpenAI base URL
    gateway: Gateway


@asynccontextmanager
async def running_server(settings: ServerSettings) -> AsyncIterator[RunningServer]:
    adapters = [load_adapter(folder) for folder in settings.adapters]
    # The port is taken first, so that a clash shows before the model has loaded.
    with _bind(settings.host, settings.port) as listener:
        async with open_engine(settings.engine) as engine:
            gateway = Gateway(engine, settings.engine.model, adapters)
            await gateway.refresh()
            async with serving(gateway, listener, settings) as server:
                yield server


@asynccontextmanager
async def serving(
    gateway: Gateway, listener: socket.socket, settings: ServerSettings
) -> AsyncIterator[RunningServer]:
    defaults = ConfidenceOptions(abstain_below=settings.abstain_below, max_error=settings.max_error)
    for scorer in gateway.scorers.values():
        await least_score(scorer, defaults, Procedure(DEFAULT_TEMPERATURE))  # or every request would fail
    service = Service(gateway, Embedder(settings.embedding_model), defaults)
    config = uvicorn.Config(
        create_app(service, settings.api_key),
        log_config=None,
        log_level="warning",
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = _Server(config)
    host, port = listener.getsockname()[:2]
    running = asyncio.create_task(server.serve([listener]))
    watching = asyncio.create_task(gateway.watch())
    try:
        yield RunningServer(str(URL.build(scheme="http", host=host, port=port, path="/v1")), gateway)
    finally:
        watching.cancel()
        server.should_exit = True
        await running


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are left to our caller, who also has an engine to stop."""
        yield


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns Nagle's delay off only on sockets that name their protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
        listener.listen(2048)  # early clients wait here while the model loads
    except OSError as error:
        listener.close()
        raise CredenceError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port."
        ) from None
    return listener
