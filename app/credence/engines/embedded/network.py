"""The transformers model, run one flat batch at a time over a cache of keys, values and states."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AttentionInterface, AutoModelForCausalLM

from credence.engines.embedded.attention import Batch, Span, attention_forward
from credence.engines.embedded.lora import Loras
from credence.engines.logit_shape import LogitShape, capped
from credence.errors import CredenceError

AttentionInterface.register("credence", attention_forward)


class Network:
    def __init__(self, name: str, capacity: int) -> None:
        self.capacity = capacity
        self.device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        model: Any = AutoModelForCausalLM.from_pretrained(name, dtype="auto", attn_implementation="eager")
        if self.device.type == "cpu":
            _prepare_for_cpu(model)
        self._model = model.to(self.device).eval()
        self.config = model.config.get_text_config()
        self.generation_config = model.generation_config
        self._shape = LogitShape.of(self.config.to_dict())
        self.loras = Loras(model, self.device)
        self._key_values: dict[int, torch.Tensor] = {}
        self._states = torch.empty(capacity, self.config.hidden_size, dtype=model.dtype, device=self.device)
        self._switch_attention(name)

    @torch.inference_mode()
    def forward(self, spans: Sequence[Span]) -> None:
        """Fill the slots of the spans' new tokens."""
        batch = Batch(spans, self._key_values, self.capacity, self.device)
        self.loras.select(spans)
        output = self._model.get_decoder()(
            input_ids=batch.tokens[None],
            position_ids=batch.positions[None],
            use_cache=False,
            credence_batch=batch,
        )
        self._states[batch.slots] = output.last_hidden_state[0]

    @torch.inference_mode()
    def states(self, slots: list[int]) -> torch.Tensor:
        """The last hidden state after each slot's token."""
        return self._states[slots].float().cpu()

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
        if not self._key_values or not error.abs().mean() < 64 * max(
            torch.finfo(self._model.dtype).eps, 1e-4
        ):
            raise CredenceError(
                f"The embedded engine cannot reproduce the logits of {name} "
                f"({self.config.model_type}). Serve it with vLLM and pass --engine-url."
            )


class _HalfWeightLinear(torch.nn.Module):
    """Stores 16-bit weights and computes in 32 bits.

    Decoding on a CPU is bound by memory traffic, and most CPUs only emulate 16-bit arithmetic.
    """

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        bias = None if linear.bias is None else linear.bias.detach().float()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight.detach().float(), bias)

    def forward(self, inputs: torch.Tensor) -> Any:
        return torch.ops.quantized.linear_dynamic_fp16(inputs, self._packed)


def _prepare_for_cpu(model: Any) -> None:
    if torch.backends.quantized.engine in ("x86", "fbgemm") and model.dtype.itemsize == 2:
        for name in [n for n, module in model.named_modules() if type(module) is torch.nn.Linear]:
            model.set_submodule(name, _HalfWeightLinear(model.get_submodule(name)))
    model.float()
