"""Taking up an adapter whose folder has changed, while requests go on."""

import asyncio
import logging
from pathlib import Path

from credence import metrics
from credence.adapter.format import FILE_NAME, Adapter, load_adapter
from credence.errors import CredenceError, EngineError
from credence.files import stamp_of
from credence.server import replica
from credence.server.gateway import Gateway

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 300


async def watch_adapters(gateways: list[Gateway]) -> None:
    """A stamp is polled, since file events miss network folders and the links that Kubernetes swaps."""
    stamps: dict[Path, object] = {}
    refused: set[Path] = set()
    while True:
        await asyncio.sleep(replica.POLL_SECONDS)
        for gateway in gateways:
            for old in gateway.adapters:
                stamp = await asyncio.to_thread(stamp_of, old.folder / FILE_NAME)
                if old.stamp is None or stamp == stamps.get(old.folder, old.stamp):
                    continue
                try:
                    await _replace(gateway, old)
                except (EngineError, TimeoutError):  # which says nothing of the adapter, so it is tried again
                    continue
                except CredenceError as error:
                    logger.error("The changed adapter is refused, and %s goes on: %s", old.id, error)
                    refused.add(old.folder)
                else:
                    refused.discard(old.folder)
                stamps[old.folder] = stamp
        metrics.ADAPTER_REFUSED.set(len(refused))


async def _replace(gateway: Gateway, old: Adapter) -> None:
    new = await asyncio.to_thread(load_adapter, old.folder / FILE_NAME)
    async with asyncio.timeout(_CHECK_SECONDS):
        await gateway.adopt([new if adapter is old else adapter for adapter in gateway.adapters])
    logger.info("The adapter %s has replaced %s", new.id, old.id)
