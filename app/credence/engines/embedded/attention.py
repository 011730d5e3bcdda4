"""Attention for a flat batch of tokens whose keys and values lie in scattered cache slots.

It plugs into any transformers decoder through `AttentionInterface`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

# Rough costs, in query-key pairs, of one attention call and of fetching one key from the cache.
_CALL_COST = 400
_FETCH_COST = 5


@dataclass(frozen=True)
class Span:
    """The tokens that one sequence adds in a step."""

    tokens: Sequence[int]
    slots: Sequence[int]  # of the whole sequence, ending with those of `tokens`
    lora: str | None = None


@dataclass(frozen=True)
class _Group:
    """Neighbouring spans that attend in one call, over the union of their slots."""

    queries: slice
    slots: torch.Tensor
    distance: torch.Tensor  # [query, slot]: how far back the key lies; negative if out of sight


class Batch:
    def __init__(
        self, spans: Sequence[Span], cache: dict[int, torch.Tensor], capacity: int, device: torch.device
    ) -> None:
        self._cache = cache
        self._capacity = capacity
        self._masks: dict[int | None, list[torch.Tensor]] = {}
        positions = [p for s in spans for p in range(len(s.slots) - len(s.tokens), len(s.slots))]
        self.positions = torch.tensor(positions, device=device)
        self.tokens = torch.tensor([token for s in spans for token in s.tokens], device=device)
        self.slots = torch.tensor([i for s in spans for i in s.slots[-len(s.tokens) :]], device=device)
        self._groups: list[_Group] = []
        start = 0
        for members, slots in _group_spans(spans):
            union = np.array(sorted(slots))
            distance = np.concatenate([_distances(span, union) for span in members])
            self._groups.append(
                _Group(
                    slice(start, start + len(distance)),
                    torch.from_numpy(union).to(device),
                    torch.from_numpy(distance).to(device),
                )
            )
            start += len(distance)

    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float | None,
        window: int | None,
        cap: float | None,
    ) -> torch.Tensor:
        """Takes [head, token, width] and gives [token, head, width]."""
        heads, _, width = query.shape
        kv_heads = len(key)
        fresh = torch.stack([key, value]).permute(2, 0, 1, 3)
        if layer not in self._cache:
            self._cache[layer] = fresh.new_empty(self._capacity, *fresh.shape[1:])
        cache = self._cache[layer]
        cache[self.slots] = fresh
        if window not in self._masks:
            self._masks[window] = [
                _mask(group.distance, window, query.dtype).repeat(heads // kv_heads, 1)
                for group in self._groups
            ]
        outputs = []
        for group, mask in zip(self._groups, self._masks[window], strict=True):
            keys, values = cache.index_select(0, group.slots).permute(1, 2, 0, 3)[:, None]
            # Heads that share a key head are stacked as extra queries, so no key is copied.
            queries = query[:, group.queries].reshape(1, kv_heads, -1, width)
            if cap:
                scores = cap * (queries @ keys.mT * (scale or width**-0.5) / cap).tanh()
                output = (scores + mask).softmax(-1) @ values
            else:
                output = torch.nn.functional.scaled_dot_product_attention(
                    queries, keys, values, mask, scale=scale
                )
            outputs.append(output.reshape(heads, -1, width))
        return torch.cat(outputs, dim=1).transpose(0, 1)


def attention_forward(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    credence_batch: Batch,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """The signature that transformers calls."""
    output = credence_batch.attend(
        module.layer_idx, query[0], key[0], value[0], scaling, sliding_window, softcap
    )
    return output[None], None


def _group_spans(spans: Sequence[Span]) -> Iterator[tuple[list[Span], set[int]]]:
    """Join neighbours while one call over their union costs less than two calls."""

    def cost(queries: int, slots: set[int]) -> int:
        return _CALL_COST + len(slots) * (_FETCH_COST + queries)

    members: list[Span] = []
    slots: set[int] = set()
    queries = 0
    for span in spans:
        own, added = set(span.slots), len(span.tokens)
        union = slots | own
        if members and cost(queries + added, union) > cost(queries, slots) + cost(added, own):
            yield members, slots
            members, union, queries = [], own, 0
        members.append(span)
        slots = union
        queries += added
    yield members, slots


def _distances(span: Span, union: np.ndarray) -> np.ndarray:
    length = len(span.slots)
    key_positions = np.full(len(union), length)  # other sequences' keys count as the future
    key_positions[np.searchsorted(union, span.slots)] = np.arange(length)
    return np.asarray(np.arange(length - len(span.tokens), length)[:, None] - key_positions)


def _mask(distance: torch.Tensor, window: int | None, dtype: torch.dtype) -> torch.Tensor:
    hidden = distance < 0
    if window is not None:
        hidden |= distance >= window
    return torch.zeros_like(distance, dtype=dtype).masked_fill_(hidden, -torch.inf)
