"""Opening the model that doubtful answers are escalated to."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from credence.adapter.format import Adapter
from credence.engines.hosted import HostedModel
from credence.engines.http_client import HttpClient
from credence.engines.selection import open_fleet
from credence.errors import CredenceError, EngineError, RequestError
from credence.server.gateway import Gateway
from credence.settings import ServerSettings

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 5

# On vLLM or embedded, it has a gateway of its own, and so its own scores.
LargerModel = Gateway | HostedModel


@asynccontextmanager
async def open_larger_model(
    settings: ServerSettings, adapters: list[Adapter]
) -> AsyncIterator[LargerModel | None]:
    engine = settings.escalation
    if not (engine and engine.model):
        yield None
        return
    async with AsyncExitStack() as stack:
        hosted, problem = None, "It is not served by vLLM."
        for url in engine.urls:
            client = HttpClient(url, engine.api_key, "The larger model's server", engine.timeout)
            hosted = HostedModel(await stack.enter_async_context(client), engine.model)
        larger: LargerModel | None = None
        if not hosted or await _is_vllm(hosted.client, settings.wait_for_engine):
            fleet = await stack.enter_async_context(open_fleet(engine))
            larger = Gateway(fleet, ServerSettings(engine), adapters, is_main=False)
            try:
                await larger.start()
            except CredenceError as error:  # other servers list their models as vLLM does
                larger, problem = None, str(error)
        if not larger:
            if adapters or not hosted:
                raise CredenceError(f"Cannot score the answers of {engine.model}. {problem}")
            logger.warning("The answers of %s get no score. %s", engine.model, problem)
        yield larger or hosted


async def _is_vllm(client: HttpClient, waits: bool) -> bool:
    while True:
        try:
            match await client.call("models"):
                case {"data": [{"root": str(), "max_model_len": int()}, *_]}:
                    return True
            return False
        except RequestError:  # not every server lists its models
            return False
        except EngineError as error:
            if not waits:
                raise CredenceError(f"{error} Check --escalate-url and --escalate-api-key.") from None
            logger.warning("%s It is asked again in %d s", error, _RETRY_SECONDS)
            await asyncio.sleep(_RETRY_SECONDS)
