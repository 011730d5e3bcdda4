"""The model under PEFT: its states, and a training loop that any loss can use."""

import json
import random
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from shutil import copytree, ignore_patterns
from typing import Any

import numpy as np
import peft
import torch
from safetensors import SafetensorError
from tqdm import tqdm
from transformers import AutoModelForCausalLM

from credence.adapter.lora import lora_name
from credence.engines.base import LORA_CONFIG
from credence.engines.logit_shape import LogitShape, capped
from credence.errors import CredenceError
from credence.hashing import digest
from credence.training.lora.packing import Pack, packs

RANK = 8
# The teacher reads the output of this share of the layers, and the LoRA trains those above.
_MIDDLE = 0.625
_LEARNING_RATE, _WARM_UP = 3e-4, 0.1
SAVING_SECONDS = 60

# Takes a pack and the last state of each of its nodes.
Loss = Callable[[Pack, torch.Tensor], torch.Tensor]


class Tuner:
    def __init__(self, weights: str) -> None:
        self.device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        on_cpu = self.device.type == "cpu"
        try:
            base: Any = AutoModelForCausalLM.from_pretrained(
                weights,
                dtype="float32" if on_cpu else "auto",
                device_map=None if on_cpu else "auto",
                attn_implementation="eager",
            )
        except (OSError, ValueError, ImportError) as error:
            raise CredenceError(f"--lora cannot load the weights {weights}: {error}") from None
        self._config, self._decoder, self._head = (
            base.config.get_text_config(),
            base.get_decoder(),
            base.get_output_embeddings(),
        )
        if set(getattr(self._config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}:
            raise CredenceError(
                f"--lora trains only models made of attention layers, and {weights} has others."
            )
        self._shape = LogitShape.of(self._config.to_dict())
        self._middle = max(int(_MIDDLE * len(self._decoder.layers)), 1)
        trained = {
            m for m in self._decoder.layers[self._middle :].modules() if isinstance(m, torch.nn.Linear)
        }
        # A mixture of experts keeps its router as it is.
        targets = [name for name, m in base.named_modules() if m in trained and name.endswith("_proj")]
        torch.manual_seed(0)
        self._model = peft.get_peft_model(
            base, peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=targets)
        ).eval()

    def logits(self, states: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self._head(states).float().to(self.device)
        return capped(logits * self._shape.scale, self._shape.cap, torch.tanh)

    @torch.no_grad()
    def states(self, sequences: Sequence[Sequence[int]], groups: Iterable[str]) -> np.ndarray:
        """The last layer's, after each sequence."""
        found = np.empty((len(sequences), self._config.hidden_size), np.float32)
        for pack in tqdm(list(packs(sequences, groups)), "Reading under the LoRA", mininterval=1):
            ends = [path[-1] for path in pack.paths.values()]
            found[list(pack.paths)] = self._forward(pack)[ends].float().cpu().numpy()
        return found

    @torch.no_grad()
    def middle_states(self, batches: Sequence[Pack], starts: Sequence[int]) -> np.ndarray:
        """A middle layer's states at the first and last token of each answer, and their mean over it."""
        found = np.empty((len(starts), 3 * self._config.hidden_size), np.float32)
        every_layer, norm = self._decoder.layers, self._decoder.norm
        self._decoder.layers, self._decoder.norm = every_layer[: self._middle], torch.nn.Identity()
        try:
            for pack in tqdm(batches, "Reading a middle layer", mininterval=1):
                states = self._forward(pack).float().cpu().numpy()
                for index, path in pack.paths.items():
                    if index < len(starts):
                        answer = states[path[starts[index] :]]
                        found[index] = np.concatenate([answer[0], answer[-1], answer.mean(axis=0)])
        finally:
            self._decoder.layers, self._decoder.norm = every_layer, norm
        return found

    def train(
        self, batches: Sequence[Pack], loss: Loss, epochs: int, others: Iterable[torch.Tensor], progress: Path
    ) -> None:
        """The file `progress` holds the training so far, and the same training goes on from there."""
        parameters = [*(p for p in self._model.parameters() if p.requires_grad), *others]
        optimiser, steps = torch.optim.AdamW(parameters, _LEARNING_RATE), epochs * len(batches)
        rng = random.Random(0)
        order = [pack for _ in range(epochs) for pack in rng.sample(batches, len(batches))]
        # The first loss stands for the weights and the targets, which the tokens do not show.
        with torch.no_grad():
            first = float(loss(order[0], self._forward(order[0]))) if order else 0
        identity = digest(
            str([[pack.tokens for pack in order], [p.shape for p in parameters], f"{first:.3g}"])
        )
        done, saved_at = _resume(progress, identity, parameters, optimiser), time.monotonic()
        for step in tqdm(range(done, steps), "Training the LoRA", total=steps, initial=done, mininterval=1):
            share = min((step + 1) / (_WARM_UP * steps + 1), (1 - step / steps) / (1 - _WARM_UP), 1)
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * share
            torch.autograd.backward(loss(order[step], self._forward(order[step])))
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            if step + 1 == steps or time.monotonic() - saved_at >= SAVING_SECONDS:
                state = {"identity": identity, "done": step + 1, "optimiser": optimiser.state_dict()}
                torch.save(state | {"parameters": parameters}, partial := progress.with_suffix(".part"))
                partial.replace(progress)
                saved_at = time.monotonic()

    def save(self, folder: Path, base_model: str) -> str:
        """Into a new folder within `folder`. Gives its name."""
        with tempfile.TemporaryDirectory() as scratch:
            try:
                self._model.save_pretrained(scratch, save_embedding_layers=False)
            except SafetensorError as error:
                raise CredenceError(f"Cannot write the LoRA: {error}") from None
            path = Path(scratch, LORA_CONFIG)
            config = json.loads(path.read_bytes())
            config |= {
                "base_model_name_or_path": base_model,
                "target_modules": sorted(config["target_modules"]),
            }
            path.write_text(json.dumps(config, indent=1), encoding="utf-8")
            name = lora_name(Path(scratch))
            copytree(scratch, folder / name, ignore=ignore_patterns("README.md"), dirs_exist_ok=True)
        # vLLM may run as another user, and a temporary folder is private.
        for path in (folder / name, *(folder / name).iterdir()):
            path.chmod(0o755 if path.is_dir() else 0o644)
        return name

    def _forward(self, pack: Pack) -> torch.Tensor:
        def mask(window: int | None) -> torch.Tensor:
            hidden = torch.from_numpy(~pack.visible(window)).to(self.device)
            return torch.zeros_like(hidden, dtype=self._decoder.dtype).masked_fill_(hidden, -torch.inf)[
                None, None
            ]

        masks = {
            "full_attention": mask(None),
            "sliding_attention": mask(getattr(self._config, "sliding_window", None)),
        }
        output = self._decoder(
            input_ids=torch.tensor([pack.tokens], device=self.device),
            position_ids=torch.tensor([pack.positions], device=self.device),
            attention_mask=masks
            if getattr(self._config, "layer_types", None)
            else masks["sliding_attention"],
            use_cache=False,
        )
        return torch.as_tensor(output.last_hidden_state[0])


@torch.no_grad()
def _resume(
    progress: Path, identity: str, parameters: list[torch.Tensor], optimiser: torch.optim.Optimizer
) -> int:
    """The number of steps that an earlier run of the same training has taken."""
    state = torch.load(progress, "cpu", weights_only=True) if progress.exists() else {}
    if state.get("identity") != identity:
        return 0
    for parameter, saved in zip(parameters, state["parameters"], strict=True):
        parameter.copy_(saved)
    optimiser.load_state_dict(state["optimiser"])
    return int(state["done"])
