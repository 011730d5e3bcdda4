"""The transformers model, run one flat batch at a time over a cache of keys, values and states."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakKeyDictionary

import torch
from transformers import AttentionInterface, AutoModelForCausalLM

from credence.engines.base import Tap
from credence.engines.embedded.attention import Batch, KeyValues, Span, attention_forward
from credence.engines.embedded.cpu import prepare_for_cpu, product_dtype
from credence.engines.embedded.lora import Loras
from credence.engines.logit_shape import LogitShape, capped
from credence.errors import CredenceError, UnfitEngine

AttentionInterface.register("credence", attention_forward)

# Where vLLM's plugin taps too: the output of the first norm of the block at this share of the depth.
_TAPPED_DEPTH = 0.625
_FIRST_NORMS = ("input_layernorm", "operator_norm", "norm")


class Network:
    def __init__(self, name: str, capacity: int) -> None:
        self.capacity = capacity
        self.device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        model: Any = AutoModelForCausalLM.from_pretrained(name, dtype="auto", attn_implementation="eager")
        if self.device.type == "cpu":
            prepare_for_cpu(model)
        self._model = model.to(self.device).eval()
        self.config = model.config.get_text_config()
        self.generation_config = model.generation_config
        self._shape = LogitShape.of(self.config.to_dict())
        self.loras = Loras(model, self.device)
        self._key_values = KeyValues(capacity, self.device, product_dtype(model))
        self._states = torch.empty(capacity, self.config.hidden_size, dtype=model.dtype, device=self.device)
        self.tapped: dict[int, torch.Tensor] = {}  # each slot's state, by layer
        self._projections: WeakKeyDictionary[Tap, list[torch.Tensor]] = WeakKeyDictionary()
        self._switch_attention(name)

    @torch.inference_mode()
    def forward(self, spans: Sequence[Span]) -> None:
        """Fill the slots of the spans' new tokens."""
        batch = Batch(spans, self._key_values)
        self._slots = batch.slots
        self.loras.select(spans)
        output = self._model.get_decoder()(
            input_ids=batch.tokens[None],
            position_ids=batch.positions[None],
            use_cache=False,
            credence_batch=batch,
        )
        self._states[batch.slots] = output.last_hidden_state[0]

    def open_tap(self, layer: int | None) -> int:
        """From now on, keep each slot's state at `layer`, or at the usual one. Returns the layer."""
        blocks = getattr(self._model.get_decoder(), "layers", [])
        layer = round(_TAPPED_DEPTH * len(blocks)) if layer is None else layer
        if not 0 < layer < len(blocks):
            raise UnfitEngine(f"The tapped layer must lie between 1 and {len(blocks) - 1}.")
        norms = [norm for name in _FIRST_NORMS if (norm := getattr(blocks[layer], name, None))]
        if not norms:
            raise UnfitEngine(f"Block {layer} of this model does not begin with a norm, which the tap needs.")
        if layer not in self.tapped:
            states = torch.empty_like(self._states)

            def keep(_: object, __: object, output: torch.Tensor) -> None:
                states[self._slots] = output[0].to(states.dtype)

            norms[0].register_forward_hook(keep)
            self.tapped[layer] = states
        return layer

    @torch.inference_mode()
    def rows(self, slots: list[int], tap: Tap) -> bytes:
        """The tap's row after each slot's token."""
        states = self.tapped[tap.layer][slots].float()
        if tap.weight is None:
            return torch.cat([states, self._states[slots].float()], dim=1).cpu().numpy().tobytes()
        if tap not in self._projections:
            self._projections[tap] = [
                torch.tensor(part, device=self.device) for part in (tap.weight, tap.bias)
            ]
        return torch.nn.functional.linear(states, *self._projections[tap]).cpu().numpy().tobytes()

    @torch.inference_mode()
    def logits(self, slots: list[int]) -> torch.Tensor:
        """The logits of the token after each slot's."""
        logits: torch.Tensor = self._model.get_output_embeddings()(self._states[slots])
        return capped(logits.float() * self._shape.scale, self._shape.cap, torch.tanh).cpu()

    @torch.inference_mode()
    def _switch_attention(self, name: str) -> None:
        """Refuse a model that our two-step forward pass would silently get wrong."""
        tokens = list(range(8))
        reference = self._model(torch.tensor([tokens], device=self.device), use_cache=False)
        self._model.set_attn_implementation("credence")
        self.forward([Span(tokens[:4], tokens[:4])])
        self.forward([Span(tokens[4:], tokens)])
        error = self.logits(tokens) - reference.logits[0].float().cpu()
        rounding = max(torch.finfo(self._key_values.dtype).eps, 1e-4)
        if not self._key_values.layers or not error.abs().mean() < 64 * rounding:
            raise CredenceError(
                f"The embedded engine cannot reproduce the logits of {name} "
                f"({self.config.model_type}). Serve it with vLLM and pass --engine-url."
            )


def load_network(name: str, capacity: int) -> Network:
    """Loads on a thread that then ends, and its OpenMP workers with it.

    Each thread that computes gets workers of its own. Once those outnumber the cores, OpenMP has them sleep
    between operations, and waking them costs more than the small operations of a step do.
    """
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(Network, name, capacity).result()
