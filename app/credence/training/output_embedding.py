"""A model's output embedding, fetched without the rest of its weights where they are sharded."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from credence.engines.logit_shape import LogitShape, capped
from credence.errors import CredenceError

_SINGLE_FILE = "model.safetensors"


@dataclass(frozen=True)
class OutputEmbedding:
    rows: np.ndarray  # [token, hidden size], times the model's logit scale
    cap: float | None = None
    revision: str | None = None

    def logits(self, states: np.ndarray, rows: list[int]) -> np.ndarray:
        return capped(np.asarray(states @ self.rows[rows].T), self.cap, np.tanh)


def load_output_embedding(root: str) -> OutputEmbedding:
    """`root` is a hub name or a folder."""
    from transformers.utils.hub import cached_file  # slow to import

    def optional_json(name: str) -> dict[str, Any]:
        path = cached_file(root, name, _raise_exceptions_for_missing_entries=False)
        return json.loads(Path(path).read_bytes()) if path else {}

    try:
        shape = LogitShape.of(optional_json("config.json"))
        shards = optional_json(f"{_SINGLE_FILE}.index.json").get("weight_map")
        path = Path(str(cached_file(root, shards[_tensor_name(list(shards))] if shards else _SINGLE_FILE)))
        rows = _dequantised(path)
    except (OSError, ValueError) as error:
        raise CredenceError(
            f"Cannot load the output embedding of {root}: {error} "
            "Give the hub name or folder of the model, or of its unquantised original, with --weights."
        ) from None
    rows *= shape.scale
    return OutputEmbedding(
        rows, shape.cap, path.parent.name if path.parent.parent.name == "snapshots" else None
    )


def _dequantised(path: Path) -> np.ndarray:
    """Most quantisers spare the output embedding. Of the others, FP8 and INT8 keep a scale beside it."""
    from safetensors import safe_open

    with safe_open(path, framework="pt") as file:
        names = list(file.keys())
        name = _tensor_name(names)
        rows = file.get_tensor(name)
        scale = file.get_tensor(f"{name}_scale").float() if f"{name}_scale" in names else None
    if scale is None and rows.dtype.itemsize > 1:
        return np.array(rows.float().numpy(), copy=None)
    if scale is None or scale.numel() not in (1, len(rows)):
        raise ValueError(f"{name} is quantised in groups or blocks.")
    return np.asarray(rows.float().mul_(scale.reshape(-1, 1)).numpy())


def _tensor_name(names: list[str]) -> str:
    """A checkpoint with tied embeddings holds only the input's."""
    module = "lm_head" if any("lm_head." in name for name in names) else "embed_tokens"
    if not (found := [name for name in names if name.endswith(f"{module}.weight")]):
        raise ValueError(f"no tensor is named {module}.weight.")
    return found[0]
