"""A model's output embedding, fetched without the rest of its weights where they are sharded."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from transformers.utils.hub import cached_file

from credence.errors import CredenceError

# In order of preference: a checkpoint with tied embeddings holds only the second.
_TENSOR_ENDINGS = ("lm_head.weight", "embed_tokens.weight")
_SINGLE_FILE = "model.safetensors"


@dataclass(frozen=True)
class OutputEmbedding:
    rows: np.ndarray  # [token, hidden size]
    revision: str | None


def load_output_embedding(root: str) -> OutputEmbedding:
    """`root` is a hub name or a folder."""
    try:
        index = cached_file(root, f"{_SINGLE_FILE}.index.json", _raise_exceptions_for_missing_entries=False)
        shards = json.loads(Path(index).read_bytes())["weight_map"] if index else None
        path = Path(str(cached_file(root, shards[_tensor_name(list(shards))] if shards else _SINGLE_FILE)))
        with safe_open(path, framework="pt") as file:
            rows = file.get_tensor(_tensor_name(list(file.keys()))).float().numpy()
    except (OSError, ValueError) as error:
        raise CredenceError(
            f"Cannot load the output embedding of {root}: {error} "
            "Give the model's hub name or folder with --weights."
        ) from None
    return OutputEmbedding(rows, path.parent.name if path.parent.parent.name == "snapshots" else None)


def _tensor_name(names: list[str]) -> str:
    for ending in _TENSOR_ENDINGS:
        for name in names:
            if name.endswith(ending):
                return name
    raise ValueError(f"no tensor is named {' or '.join(_TENSOR_ENDINGS)}.")
