"""Opening the engines that the settings name."""

import os
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from typing import TYPE_CHECKING

from credence.engines.base import Engine
from credence.engines.fleet import EACH_ADDRESS, Fleet, VllmFleet, fleet_of
from credence.engines.http_client import HttpClient
from credence.engines.vllm.engine import lora_flags
from credence.engines.vllm.launcher import launched_vllm
from credence.errors import CredenceError, EngineError, RequestError
from credence.settings import EngineSettings
from credence.shipped import DEFAULT_MODEL, vllm_options

if TYPE_CHECKING:
    from credence.engines.embedded.engine import EmbeddedEngine

CACHE_VARIABLE = "CREDENCE_CACHE_TOKENS"


@asynccontextmanager
async def open_fleet(settings: EngineSettings) -> AsyncIterator[Fleet]:
    async with with_running_vllm(settings) as running:
        if running.urls:
            first = running.urls[0].removeprefix(EACH_ADDRESS)
            async with HttpClient(first, running.api_key, timeout=running.timeout) as client:
                yield VllmFleet(client, running.urls, running.data_parallel_size, running.slots)
        else:
            with open_embedded(settings.model or DEFAULT_MODEL) as embedded:
                yield fleet_of(embedded)


@asynccontextmanager
async def open_engines(settings: EngineSettings) -> AsyncIterator[list[Engine]]:
    """The replicas that answer now, of which there is at least one."""
    async with open_fleet(settings) as fleet:
        problem, answering = "Its host has no address.", []
        for engine in (await fleet()).values():
            try:
                await engine.models()
            except (EngineError, RequestError) as error:
                problem = f"{error} ({error.__cause__})" if error.__cause__ else str(error)
            else:
                answering.append(engine)
        if not answering:
            raise no_vllm(problem)
        yield answering


def no_vllm(problem: str) -> CredenceError:
    return CredenceError(
        f"No vLLM answers at --engine-url: {problem} "
        "Check the URL, that vLLM has finished starting, and --engine-api-key if it has a key."
    )


@asynccontextmanager
async def with_running_vllm(settings: EngineSettings) -> AsyncIterator[EngineSettings]:
    """Where the settings ask for a vLLM of our own, start it, and give settings that name its URL."""
    if settings.urls or settings.kind == "embedded":
        yield settings
        return
    model = settings.model or DEFAULT_MODEL
    flags = (
        f"--{name}" if value is True else f"--{name}={value}" for name, value in vllm_options(model).items()
    )
    command = f"{settings.vllm_command.replace('{options}', shlex.join(flags))} {lora_flags(settings.loras)}"
    async with launched_vllm(command, model) as client:
        yield replace(settings, urls=(str(client.base_url),), api_key=client.api_key)


def open_embedded(model: str) -> "closing[EmbeddedEngine]":
    from credence.engines.embedded.engine import CACHE_TOKENS, EmbeddedEngine  # torch takes seconds

    tokens = os.environ.get(CACHE_VARIABLE, str(CACHE_TOKENS))
    if not tokens.isdecimal() or int(tokens) < 256:
        raise CredenceError(f"{CACHE_VARIABLE} must be a number of tokens, at least 256.")
    return closing(EmbeddedEngine(model, int(tokens)))
