"""The hook that copies a norm's output to a static buffer, inside the compiled graph.

The next matrix product needs a norm's output in memory anyway, so the compiler rounds as it did without
the hook. That is not so for the residual stream, where a hook changes texts.
"""

from collections.abc import Iterator
from typing import Any

import torch

from credence_tap.errors import UnsupportedError

FIRST_NORMS = ("input_layernorm", "operator_norm", "attention_norm", "ln_1", "norm_1", "norm")
FINAL_NORMS = ("norm", "final_layernorm", "final_layer_norm", "ln_f", "norm_f", "embedding_norm")


def _keep(buffer: torch.Tensor, states: torch.Tensor) -> None:
    # This runs inside the forward pass and must not raise. What it skips stays marked as unwritten.
    if states.dim() == 3:
        states = states.squeeze(0)
    if states.dim() == 2 and states.shape[1] == buffer.shape[1] and states.dtype.itemsize > 1:
        count = min(states.shape[0], buffer.shape[0])
        buffer[:count].copy_(states[:count])


# An opaque operation, which the compiler neither fuses nor drops, and which a CUDA graph replays.
_library: Any = torch.library.Library("credence_tap", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define("keep(Tensor(a!) buffer, Tensor states) -> ()")
_library.impl("keep", _keep, "CompositeExplicitAutograd")
torch.library.register_fake("credence_tap::keep", lambda buffer, states: None, lib=_library)


def _hook(norm: torch.nn.Module, args: Any, output: Any) -> None:
    # Traced once and then replayed, so it may hold no Python state.
    states = output[0] if isinstance(output, tuple) else output
    if isinstance(states, torch.Tensor):
        torch.ops.credence_tap.keep(norm.credence_tap_buffer, states)


def first_norm(model: Any, count: int, layer: int) -> torch.nn.Module:
    """The norm that block `layer` starts with, in a model of `count` blocks."""
    for _, blocks in _stacks(model, count):
        if type(blocks[layer]).__name__ == "PPMissingLayer":
            raise UnsupportedError(f"Block {layer} must lie on the last pipeline stage.")
        if (norm := _child(blocks[layer], FIRST_NORMS)) is not None:
            return norm
    raise UnsupportedError(f"Block {layer} of this model starts with no norm that the tap knows.")


def final_norm(model: Any, count: int) -> torch.nn.Module:
    """The norm between the last block and the logits."""
    for decoder, _ in _stacks(model, count):
        if (norm := _child(decoder, FINAL_NORMS)) is not None:
            return norm
    raise UnsupportedError("This model ends with no norm that the tap knows.")


def _stacks(model: Any, count: int) -> Iterator[tuple[torch.nn.Module, torch.nn.ModuleList]]:
    """Each list of `count` blocks, after the module that holds it."""
    if hasattr(model, "get_language_model"):
        model = model.get_language_model()
    for holder in model.modules():
        for child in holder.children():
            if isinstance(child, torch.nn.ModuleList) and len(child) == count:
                yield holder, child


def _child(module: torch.nn.Module, names: tuple[str, ...]) -> torch.nn.Module | None:
    children = dict(module.named_children())
    norm = next((children[name] for name in names if name in children), None)
    if hasattr(norm, "forward_fused"):
        raise UnsupportedError("This model fuses its norms, which bypasses the tap's hook.")
    return norm


def attach(norm: torch.nn.Module, buffer: torch.Tensor) -> None:
    """Makes each forward pass copy the norm's output to the first rows of `buffer`."""
    norm.credence_tap_buffer = buffer
    norm.register_forward_hook(_hook)
