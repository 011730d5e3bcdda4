"""`credence serve`."""

import asyncio
import logging

from credence.api.server import running_server
from credence.settings import ServerSettings

logger = logging.getLogger(__name__)


async def serve(settings: ServerSettings) -> None:
    async with running_server(settings) as server:
        logger.info("Ready at %s", server.url)
        await asyncio.Event().wait()
