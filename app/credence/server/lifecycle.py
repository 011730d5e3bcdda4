"""Bringing a server up: the port, the engines, the checks, and only then traffic. And down again."""

import asyncio
import logging
import resource
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from ipaddress import ip_address

import uvicorn
from yarl import URL

from credence.adapter.format import Adapter, adapter_file, load_adapter, lora_folders
from credence.answers.embedder import Embedder
from credence.engines.selection import open_fleet
from credence.errors import CredenceError
from credence.server.admission import Admission
from credence.server.app import create_app
from credence.server.connection import GuardedConnection
from credence.server.escalation import LargerModel, open_larger_model
from credence.server.gateway import Gateway
from credence.server.ledger import Ledger, open_ledger
from credence.server.reloading import watch_adapters
from credence.server.salts import CacheSalts
from credence.server.service import Service
from credence.settings import EngineSettings, ServerSettings

logger = logging.getLogger(__name__)

# Longer than the 60 s of common load balancers, which would otherwise reuse a connection as we close it.
_KEEP_ALIVE_SECONDS = 75
_LAST_WORDS_SECONDS = 2  # for the errors of interrupted requests to go out
_OPEN_FILES = 65536


@dataclass(frozen=True)
class RunningServer:
    url: str  # the OpenAI base URL
    gateway: Gateway


@dataclass(frozen=True)
class Backends:
    gateway: Gateway
    larger: LargerModel | None = None
    ledger: Ledger | None = None


@asynccontextmanager
async def running_server(settings: ServerSettings) -> AsyncIterator[RunningServer]:
    # The port is taken first, so that a clash shows before the model has loaded.
    with listen(settings) as listener:
        async with open_backends(settings) as backends, serving(backends, listener, settings) as server:
            yield server


def adapters_for(settings: ServerSettings) -> tuple[list[Adapter], list[Adapter]]:
    """Those of the served models, and those of the model that doubtful answers are escalated to."""
    files = map(adapter_file, settings.adapters)
    adapters = [load_adapter(file) for file in files if file.exists() or not settings.wait_for_adapter]
    larger = settings.escalation and settings.escalation.model
    return [a for a in adapters if a.base_model != larger], [a for a in adapters if a.base_model == larger]


def engines_for(settings: ServerSettings, adapters: list[Adapter]) -> EngineSettings:
    """Where we run the model and none is named, it is the adapter's."""
    engines = settings.worker_engine(lora_folders(adapters))
    if adapters and not engines.model and not engines.urls:
        return replace(engines, model=adapters[0].base_model)
    return engines


@asynccontextmanager
async def open_backends(settings: ServerSettings) -> AsyncIterator[Backends]:
    adapters, of_larger = adapters_for(settings)
    async with AsyncExitStack() as stack:
        ledger = await stack.enter_async_context(open_ledger(settings))
        gateway = Gateway(
            await stack.enter_async_context(open_fleet(engines_for(settings, adapters))), settings, adapters
        )
        try:
            await gateway.start()
        except CredenceError:
            if not settings.wait_for_engine:
                raise
        yield Backends(
            gateway, await stack.enter_async_context(open_larger_model(settings, of_larger)), ledger
        )


@asynccontextmanager
async def serving(
    backends: Backends, listener: socket.socket, settings: ServerSettings
) -> AsyncIterator[RunningServer]:
    gateway, larger, ledger = backends.gateway, backends.larger, backends.ledger
    gateways = [gateway, *([larger] if isinstance(larger, Gateway) else [])]
    service = Service(
        gateway,
        Embedder(settings.embedding_model),
        Admission(settings.max_in_flight),
        CacheSalts(settings.engine.api_key),
        larger,
        ledger,
    )
    config = uvicorn.Config(
        create_app(service, settings),
        interface="asgi3",
        http=GuardedConnection,
        log_config=None,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=settings.drain_seconds + _LAST_WORDS_SECONDS,
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    awaited = [adapter_file(given).parent for given in settings.adapters if settings.wait_for_adapter]
    watches = [*(each.watch() for each in gateways), watch_adapters(gateways, awaited)]
    watching = list(map(asyncio.create_task, [*watches, *([ledger.watch(gateways)] if ledger else [])]))
    try:
        yield RunningServer(url_of(listener), gateway)
    finally:
        server.should_exit = True
        try:
            await asyncio.wait([running], timeout=settings.drain_seconds)
            gateway.interrupt(CredenceError("The server is shutting down.", status=503))
            await running
        finally:
            for watcher in watching:
                watcher.cancel()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are left to our caller, who also has an engine to stop."""
        yield


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return str(URL.build(scheme="http", host=host, port=port, path="/v1"))


def listen(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    # asyncio turns Nagle's delay off only on sockets that name their protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
        if not (
            settings.api_keys or settings.allow_no_key or ip_address(listener.getsockname()[0]).is_loopback
        ):
            listener.close()
            raise CredenceError(
                f"On {settings.host}, anyone who can reach this machine could use the server. Set --api-key, "
                "or --allow-no-key if something else guards it."
            )
        listener.listen(2048)  # early clients wait here while the model loads
    except OSError as error:
        listener.close()
        raise CredenceError(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. Change --host or --port."
        ) from None
    _allow_many_sockets()
    return listener


def _allow_many_sockets() -> None:
    """A stream holds two, and a read a third. The usual limit of 1,024 would be met long before ours."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS has a further limit of its own
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
