"""Attention for a flat batch of tokens whose keys and values lie in scattered cache slots.

It plugs into any transformers decoder through `AttentionInterface`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import torch

# Rough costs, in query-key pairs, of one attention call and of fetching one key from the cache.
_CALL_COST, _GPU_CALL_COST = 400, 200_000
_FETCH_COST = 5


@dataclass(frozen=True)
class Span:
    """The tokens that one sequence adds in a step."""

    tokens: Sequence[int]
    slots: Sequence[int]  # of the whole sequence, ending with those of `tokens`
    lora: str | None = None


@dataclass(frozen=True)
class _Group:
    """Neighbouring spans that attend in one call, as one row over the union of their slots or a row each."""

    queries: slice
    slots: torch.Tensor  # [row, slot]
    distance: torch.Tensor  # [row, query, slot]: how far back the key lies; negative if out of sight


@dataclass
class KeyValues:
    """Each layer's keys and values, a slot a token."""

    capacity: int
    device: torch.device
    dtype: torch.dtype
    layers: dict[int, torch.Tensor] = field(default_factory=dict)


class Batch:
    def __init__(self, spans: Sequence[Span], cache: KeyValues) -> None:
        self._cache, device = cache, cache.device
        self._masks: dict[int | None, list[torch.Tensor]] = {}
        positions = [p for s in spans for p in range(len(s.slots) - len(s.tokens), len(s.slots))]
        self.positions = torch.tensor(positions, device=device)
        self.tokens = torch.tensor([token for s in spans for token in s.tokens], device=device)
        self.slots = torch.tensor([i for s in spans for i in s.slots[-len(s.tokens) :]], device=device)
        self._groups: list[_Group] = []
        start = 0
        for slots, distance in _layouts(spans, device.type != "cpu"):
            queries = slice(start, start := start + distance[..., 0].size)
            self._groups.append(_Group(queries, *(torch.from_numpy(a).to(device) for a in (slots, distance))))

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
        kv_heads, dtype = len(key), self._cache.dtype
        fresh = torch.stack([key, value]).permute(2, 0, 1, 3).to(dtype)
        if layer not in self._cache.layers:
            self._cache.layers[layer] = fresh.new_empty(self._cache.capacity, *fresh.shape[1:])
        cache = self._cache.layers[layer]
        cache[self.slots] = fresh
        if window not in self._masks:
            self._masks[window] = [
                _mask(group.distance, window, dtype).repeat(1, heads // kv_heads, 1)[:, None]
                for group in self._groups
            ]
        outputs, rounded = list[torch.Tensor](), query.to(dtype)
        for group, mask in zip(self._groups, self._masks[window], strict=True):
            rows = len(group.slots)
            fetched = torch.unflatten(cache.index_select(0, group.slots.flatten()), 0, (rows, -1))
            keys, values = fetched.permute(2, 0, 3, 1, 4)
            # Heads that share a key head are stacked as extra queries, so no key is copied.
            queries = torch.unflatten(rounded[:, group.queries], 1, (rows, -1)).transpose(0, 1)
            queries = queries.reshape(rows, kv_heads, -1, width)
            if cap:
                scores = cap * (queries @ keys.mT * (scale or width**-0.5) / cap).tanh()
                output = (scores + mask).softmax(-1) @ values
            else:
                output = torch.nn.functional.scaled_dot_product_attention(
                    queries, keys, values, mask, scale=scale
                )
            outputs.append(output.reshape(rows, heads, -1, width).transpose(1, 2).flatten(0, 1))
        return torch.cat(outputs).to(query.dtype)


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


def _layouts(spans: Sequence[Span], on_gpu: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The slots and the distances of each group. On a GPU, padding costs less than more calls."""
    for is_padded, run in groupby(spans, lambda span: on_gpu and len(span.tokens) == 1):
        if is_padded:
            yield _padded(list(run))
            continue
        for members, slots in _group_spans(run, _GPU_CALL_COST if on_gpu else _CALL_COST):
            union = np.array(sorted(slots))
            yield union[None], np.concatenate([_distances(span, union) for span in members])[None]


def _padded(spans: list[Span]) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.array([len(span.slots) for span in spans])
    slots = np.empty((len(spans), lengths.max()), int)
    for row, span in zip(slots, spans, strict=True):
        row[:] = span.slots[0]  # an unused slot may hold NaN, which no mask removes
        row[: len(span.slots)] = span.slots
    return slots, lengths[:, None, None] - 1 - np.arange(lengths.max())


def _group_spans(spans: Iterable[Span], call_cost: int) -> Iterator[tuple[list[Span], set[int]]]:
    """Join neighbours while one call over their union costs less than two calls."""

    def cost(queries: int, slots: set[int]) -> int:
        return call_cost + len(slots) * (_FETCH_COST + queries)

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
