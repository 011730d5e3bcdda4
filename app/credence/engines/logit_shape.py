"""What some models do to their logits after the output embedding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

_Array = TypeVar("_Array")


@dataclass(frozen=True)
class LogitShape:
    """logits = cap * tanh(scale * raw / cap), or scale * raw without a cap."""

    scale: float = 1.0
    cap: float | None = None

    @classmethod
    def of(cls, config: dict[str, Any]) -> Self:
        """From config.json: Cohere multiplies, Granite divides, and Gemma caps."""
        text = config.get("text_config") or config
        scale = (text.get("logit_scale") or 1) / (text.get("logits_scaling") or 1)
        return cls(scale, text.get("final_logit_softcapping"))


def capped(logits: _Array, cap: float | None, tanh: Callable[[Any], Any]) -> _Array:
    """For NumPy's arrays and torch's, each with its own `tanh`."""
    raw: Any = logits
    return cast(_Array, cap * tanh(raw / cap)) if cap else logits
