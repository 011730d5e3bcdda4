"""Finding the replicas of vLLM that the settings name."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence

from yarl import URL

from credence.engines.base import Engine
from credence.engines.http_client import HttpClient, base_url_of
from credence.engines.vllm.engine import VllmEngine

logger = logging.getLogger(__name__)

# Gives the engines that there are now, by a name for the operator's log. A name keeps its engine.
Fleet = Callable[[], Awaitable[Mapping[str, Engine]]]

# Before a URL, this makes each address of its host a replica, as a headless Kubernetes service needs.
EACH_ADDRESS = "dns+"


def fleet_of(*engines: Engine) -> Fleet:
    async def always_these() -> Mapping[str, Engine]:
        return {f"engine {number}": engine for number, engine in enumerate(engines, start=1)}

    return always_these


class VllmFleet:
    """Each rank of a data-parallel vLLM has a cache of its own, so each counts as a replica."""

    def __init__(
        self, client: HttpClient, urls: Sequence[str], data_parallel_size: int, slots: int | None = None
    ) -> None:
        self._slots = slots
        self._client = client
        self._addresses = {url: [base_url_of(url.removeprefix(EACH_ADDRESS))] for url in urls}
        self._hosts = {url: self._addresses.pop(url)[0] for url in set(urls) if url.startswith(EACH_ADDRESS)}
        self._ranks = list(range(data_parallel_size)) if data_parallel_size > 1 else []
        self._engines: dict[str, Engine] = {}

    async def __call__(self) -> Mapping[str, Engine]:
        for url, host in self._hosts.items():
            try:
                found = await asyncio.get_running_loop().getaddrinfo(
                    host.host, host.port, type=socket.SOCK_STREAM
                )
            except OSError as error:
                # The replicas that are known may well be alive, and their health checks will tell.
                logger.debug("Cannot look up %s: %s", host.host, error)
            else:
                self._addresses[url] = [host.with_host(str(address[0])) for *_, address in found]
        wanted: dict[str, HttpClient] = {}
        for addresses in self._addresses.values():
            for address in addresses:
                wanted |= self._clients(address)
        self._engines = {
            name: self._engines.get(name) or VllmEngine(client, self._slots)
            for name, client in wanted.items()
        }
        return self._engines

    def _clients(self, address: URL) -> dict[str, HttpClient]:
        name = str(address.with_user(None))
        if not self._ranks:
            return {name: self._client.at(address)}
        return {
            f"{name} rank {rank}": self._client.at(address, {"X-data-parallel-rank": str(rank)})
            for rank in self._ranks
        }
