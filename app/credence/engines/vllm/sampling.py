"""How a vLLM samples where a request does not say."""

import asyncio
import json
import logging
from functools import cache
from pathlib import Path

from credence.engines.base import NEUTRAL_SAMPLING, Json
from credence.engines.http_client import HttpClient
from credence.engines.vllm.tap import plugin_state

logger = logging.getLogger(__name__)

_FILE = "generation_config.json"


async def sampling_defaults(client: HttpClient, weights: str) -> Json:
    """From the plugin, which knows vLLM's flags too, or else from the model's own file."""
    found = (await plugin_state(client)).get("sampling")
    if not isinstance(found, dict):
        found = await asyncio.to_thread(_generation_config, weights)
    return NEUTRAL_SAMPLING | {name: found[name] for name in NEUTRAL_SAMPLING if found.get(name) is not None}


@cache
def _generation_config(weights: str) -> Json:
    try:
        return dict(json.loads(_located(weights).read_bytes()))
    except Exception as error:  # the hub's client, the network and the disk each have their own kinds
        logger.warning(
            "The %s of %s is out of reach (%s), so a scored request without sampling settings gets "
            "OpenAI's defaults. With `credence-tap`, vLLM tells its own.",
            _FILE,
            weights,
            type(error).__name__,
        )
        return {}


def _located(weights: str) -> Path:
    if Path(weights).is_dir() or weights.count("/") != 1:
        return Path(weights, _FILE)
    from huggingface_hub import hf_hub_download  # slow to import

    return Path(hf_hub_download(weights, _FILE))
