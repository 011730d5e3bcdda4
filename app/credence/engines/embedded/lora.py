"""PEFT LoRAs that apply to some tokens of a batch, so that a read can share a step with generation.

PEFT's own layers cannot wrap the packed weights that the CPU uses.
"""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file

from credence.engines.base import LORA_CONFIG, LORA_WEIGHTS
from credence.engines.embedded.attention import Span

_PREFIX, _DOWN, _UP = "base_model.model.", ".lora_A.weight", ".lora_B.weight"


class Loras:
    def __init__(self, model: torch.nn.Module, device: torch.device) -> None:
        self._model = model
        self._device = device
        self._rows: dict[str, list[int]] = {}  # of the current batch, by LoRA
        self.names: set[str] = set()

    def load(self, name: str, folder: Path) -> None:
        config = json.loads((folder / LORA_CONFIG).read_bytes())
        weights = load_file(folder / LORA_WEIGHTS, str(self._device))
        for key in weights:
            if key.endswith(_DOWN):
                module = self._model.get_submodule(key.removeprefix(_PREFIX).removesuffix(_DOWN))
                up = weights[key.replace(_DOWN, _UP)].float() * config["lora_alpha"] / config["r"]
                module.register_forward_hook(partial(self._add, name, weights[key].float(), up))
        self.names.add(name)

    def select(self, spans: Sequence[Span]) -> None:
        self._rows, start = {}, 0
        for span in spans:
            if span.lora:
                self._rows.setdefault(span.lora, []).extend(range(start, start + len(span.tokens)))
            start += len(span.tokens)

    def _add(
        self,
        name: str,
        down: torch.Tensor,
        up: torch.Tensor,
        _: torch.nn.Module,
        inputs: tuple[torch.Tensor],
        output: torch.Tensor,
    ) -> None:
        if rows := self._rows.get(name):
            output[:, rows] += (inputs[0][:, rows].float() @ down.T @ up.T).to(output.dtype)
