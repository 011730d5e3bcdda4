"""The states that transformers computes for the same tokens."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from credence_tap.capture import final_norm, first_norm
from credence_tap.check.answers import Answer, Rows


def reference_rows(name: str, layer: int, answers: Sequence[Answer], **options: Any) -> list[Rows]:
    """For each answer, the raw row of every position but the last token's, which vLLM never reads."""
    device, dtype = ("cuda", "auto") if torch.cuda.is_available() else ("cpu", "float32")
    model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, **options)
    model.to(device)
    found: list[Rows] = []
    decoder, count = model.get_decoder(), model.config.get_text_config().num_hidden_layers
    for norm in (first_norm(decoder, count, layer), final_norm(decoder, count)):
        norm.register_forward_hook(lambda _norm, _args, states: found.append(states[0].float().cpu().numpy()))
    with torch.inference_mode():
        for answer in answers:
            model(torch.tensor([answer.prompt_ids + answer.token_ids[:-1]], device=device), use_cache=False)
    return [np.hstack(pair) for pair in zip(found[::2], found[1::2], strict=True)]
