"""Taking up an adapter whose folder has changed, while requests go on."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

from credence import metrics
from credence.adapter.format import FILE_NAME, load_adapter
from credence.errors import CredenceError, EngineError
from credence.files import stamp_of
from credence.server import replica
from credence.server.gateway import Gateway

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 300


async def watch_adapters(gateways: list[Gateway], awaited: Sequence[Path] = ()) -> None:
    """A stamp is polled, since file events miss network folders and the links that Kubernetes swaps.

    An adapter that turns up in an `awaited` folder goes to the first gateway.
    """
    served = {a.folder: (gateway, a.stamp) for gateway in gateways for a in gateway.adapters if a.stamp}
    watched = dict.fromkeys(awaited, (gateways[0], "")) | served
    for folder in watched.keys() - served.keys():
        logger.warning("%s holds no adapter yet. One is taken up as soon as it is there", folder)
    refused: set[Path] = set()
    while True:
        await asyncio.sleep(replica.POLL_SECONDS)
        for folder, (gateway, known) in watched.items():
            if (stamp := await asyncio.to_thread(stamp_of, folder / FILE_NAME)) == known:
                continue
            try:
                await _take_up(gateway, folder)
            except (EngineError, TimeoutError):  # which says nothing of the adapter, so it is tried again
                continue
            except CredenceError as error:
                logger.error(
                    "The adapter in %s is refused, and the server goes on as before: %s", folder, error
                )
                refused.add(folder)
            else:
                refused.discard(folder)
            watched[folder] = gateway, stamp
        metrics.ADAPTER_REFUSED.set(len(refused))


async def _take_up(gateway: Gateway, folder: Path) -> None:
    new = await asyncio.to_thread(load_adapter, folder / FILE_NAME)
    async with asyncio.timeout(_CHECK_SECONDS):
        await gateway.adopt([*(adapter for adapter in gateway.adapters if adapter.folder != folder), new])
    logger.info("The adapter %s is served now", new.id)
