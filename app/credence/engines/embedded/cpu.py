"""The matrix products that are fastest on each kind of CPU. All else is computed in float32."""

import os
from typing import Any

import torch

# Set to "float32", it keeps a CPU with native bfloat16 from using that, for results that repeat exactly.
PRECISION_VARIABLE = "CREDENCE_CPU_PRECISION"


class _HalfWeightLinear(torch.nn.Module):
    """Stores 16-bit weights and computes in 32 bits, since decoding is bound by memory traffic."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        bias = None if linear.bias is None else linear.bias.detach().float()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight.detach().float(), bias)

    def forward(self, inputs: torch.Tensor) -> Any:
        return torch.ops.quantized.linear_dynamic_fp16(inputs, self._packed)


class _BfloatLinear(torch.nn.Module):
    """Multiplies in bfloat16, as a GPU does, on weights in oneDNN's own layout."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), None)
        self._bias = None if linear.bias is None else linear.bias.detach().clone()

    def forward(self, inputs: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(
            inputs.bfloat16(), self._packed, self._bias, "none", [], ""
        ).float()


def has_native_bfloat16() -> bool:
    """Whether the CPU has instructions for it. Others emulate it, more slowly than float32 runs."""
    return bool(torch.cpu._is_avx512_bf16_supported()) and torch._C._has_mkldnn


def prepare_for_cpu(model: Any) -> None:
    kind: Any = None
    if (
        model.dtype == torch.bfloat16
        and has_native_bfloat16()
        and os.environ.get(PRECISION_VARIABLE) != "float32"
    ):
        kind = _BfloatLinear
    elif model.dtype.itemsize == 2 and torch.backends.quantized.engine in ("x86", "fbgemm"):
        kind = _HalfWeightLinear
    for name in [n for n, module in model.named_modules() if kind and type(module) is torch.nn.Linear]:
        model.set_submodule(name, kind(model.get_submodule(name)))
    model.float()


def product_dtype(model: Any) -> torch.dtype:
    """The precision of the model's matrix products."""
    is_bfloat = any(isinstance(module, _BfloatLinear) for module in model.modules())
    dtype: torch.dtype = torch.bfloat16 if is_bfloat else model.dtype
    return dtype
