"""Whether the tap may run under a vLLM configuration, and which layers it captures."""

import os
from typing import Any

from credence_tap import KEY
from credence_tap.errors import UnsupportedError

KNOWN_VERSIONS = ("0.32", "0.36")
DEFAULT_DEPTH = 0.625


def disabled_by_environment() -> bool:
    return os.environ.get("CREDENCE_TAP", "").strip().lower() in ("0", "false", "no", "off")


def disabled_by_flag(additional_config: object) -> bool:
    return isinstance(additional_config, dict) and additional_config.get(KEY) is False


def check_version(version: str) -> None:
    """Raises unless the private symbols that the plugin wraps were checked against this vLLM."""
    if ".".join(version.split(".")[:2]) not in KNOWN_VERSIONS:
        raise UnsupportedError(f"The tap knows vLLM {' and '.join(KNOWN_VERSIONS)}, and this is {version}.")


def choose_layers(setting: object, count: int) -> list[int]:
    """The blocks to capture, out of `count`, given the plugin's entry in `--additional-config`."""
    options = {} if setting is None or setting is True else setting
    if not isinstance(options, dict) or options.keys() - {"layers"}:
        raise UnsupportedError(f'"{KEY}" in --additional-config must be false or {{"layers": [...]}}.')
    layers = options.get("layers", [round(DEFAULT_DEPTH * count)])
    if not (isinstance(layers, list) and layers and all(type(n) is int and 0 <= n < count for n in layers)):
        raise UnsupportedError(f"The tap's layers must be a list of whole numbers from 0 to {count - 1}.")
    return sorted(set(layers))


def check_mode(config: Any, rust_frontend: bool) -> None:
    """Raises in a mode where row i of a buffer is not token i of the batch, or nothing delivers the rows."""
    if not isinstance(config.additional_config, dict):
        raise UnsupportedError("The tap needs vLLM's additional_config to be a dictionary.")
    model, parallel = config.model_config, config.parallel_config
    modes = {
        "models that generate no text": model.runner_type != "generate",
        "encoder-decoder models": model.is_encoder_decoder,
        "diffusion models": model.is_diffusion,
        "microbatching": parallel.use_ubatching,
        "sequence parallelism": parallel.use_sequence_parallel_moe
        or config.additional_config.get("ulysses_prefill", "off") != "off",
        "prefill context parallelism": parallel.prefill_context_parallel_size > 1,
        "batch-sharded sampling": parallel.enable_batch_sharded_sampling,
        "elastic expert parallelism": parallel.enable_elastic_ep,
        "--kv-sharing-fast-prefill": config.cache_config.kv_sharing_fast_prefill,
        "adaptive verification": getattr(config.speculative_config, "enable_adaptive_verification", False),
        "specialized decode backends": config.additional_config.get("decode_backend", "auto") != "auto",
        "the Rust frontend": rust_frontend,
    }
    if refused := [name for name, on in modes.items() if on]:
        raise UnsupportedError(f"The tap does not work with {' or '.join(refused)}.")
