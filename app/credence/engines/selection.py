"""Opening the engine that the settings name."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import TYPE_CHECKING

from credence.engines.base import Engine
from credence.engines.http_client import HttpClient
from credence.engines.launcher import launched_vllm
from credence.engines.vllm import VllmEngine
from credence.errors import CredenceError, EngineError, RequestError
from credence.settings import EngineSettings
from credence.shipped import DEFAULT_MODEL

if TYPE_CHECKING:
    from credence.engines.embedded.engine import EmbeddedEngine


@asynccontextmanager
async def open_engine(settings: EngineSettings) -> AsyncIterator[Engine]:
    model = settings.model or DEFAULT_MODEL
    if settings.url:
        async with HttpClient(settings.url, settings.api_key) as client:
            engine = VllmEngine(client)
            try:
                await engine.models()
            except (EngineError, RequestError) as error:
                cause = f" ({error.__cause__})" if error.__cause__ else ""
                raise CredenceError(
                    f"No vLLM answers at --engine-url: {error}{cause} "
                    "Check the URL, that vLLM has finished starting, and --engine-api-key if it has a key."
                ) from None
            yield engine
    elif settings.kind == "vllm":
        async with launched_vllm(settings.vllm_command, model) as client:
            yield VllmEngine(client)
    else:
        with open_embedded(model) as embedded:
            yield embedded


def open_embedded(model: str) -> "closing[EmbeddedEngine]":
    from credence.engines.embedded.engine import EmbeddedEngine  # torch takes seconds to import

    return closing(EmbeddedEngine(model))
