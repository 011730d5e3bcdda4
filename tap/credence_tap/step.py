"""The tap's tensor work in one step: projections, and the chosen tokens' logprobs.

All of it is queued on the forward pass's stream, so it runs before the next step overwrites the buffers.
Only `Step.collect` waits for the device, and it is called after vLLM has waited for the sampled tokens.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from credence_tap.batch import Selection
from credence_tap.messages import StepRows
from credence_tap.projection import FLOAT32

# Rows widened to float32 at a time. vLLM has given nearly all device memory to its cache.
STATE_CHUNK = 1024
LOGIT_CHUNK = 64


class Source(NamedTuple):
    """A layer's buffer, and the weight and bias to project it with, or the buffer to set beside it."""

    buffer: torch.Tensor
    linear: tuple[torch.Tensor, torch.Tensor] | None = None
    beside: torch.Tensor | None = None


class Step:
    """One step's rows on their way to the host. Create it before sampling, and call `sampled` after."""

    def __init__(
        self,
        selection: Selection,
        sources: Mapping[str, Source],
        positions: torch.Tensor,
        logits: torch.Tensor,
        sampler_overwrites: bool,
    ) -> None:
        self._selection = selection
        self._tables = {
            name: (
                _project(sources[name], group.token_rows),
                _to_host(_take(positions, group.token_rows)),
            )
            for name, group in selection.groups.items()
        }
        # Where the sampler works in place, normalising first also serves as the copy that it cannot spoil.
        self._early = _log_softmax(logits, selection.logit_rows) if sampler_overwrites else None
        self._logprobs = torch.empty(0)
        self._copied: torch.Event | None = None

    def sampled(self, logits: torch.Tensor, token_ids: torch.Tensor) -> None:
        """Takes the logprobs of `token_ids`, the sampler's [request, draft] table."""
        rows, columns = self._selection.logit_rows, token_ids.shape[1]
        places = [i * columns + min(draft, columns - 1) for i, draft in self._selection.sampled_at]
        # A rejected draft's place holds -1 or garbage, and a bad index would be fatal on a GPU.
        chosen = _take(token_ids.reshape(-1), places).long().clamp(0, logits.shape[1] - 1).unsqueeze(1)
        if self._early is not None:
            logprobs, self._early = self._early.gather(1, chosen), None
        else:
            parts = [
                _log_softmax(logits, rows[i : i + LOGIT_CHUNK]).gather(1, chosen[i : i + LOGIT_CHUNK])
                for i in range(0, len(rows), LOGIT_CHUNK)
            ]
            logprobs = parts[0] if len(parts) == 1 else torch.cat(parts)
        self._logprobs = _to_host(logprobs)
        if logits.device.type != "cpu":
            self._copied = torch.Event(device=logits.device)
            self._copied.record()

    def collect(self) -> dict[str, StepRows]:
        """The rows of each request, but for those with a row that is unwritten, not finite or misplaced."""
        if self._copied is not None:
            self._copied.synchronize()
        logprobs, found = self._logprobs.reshape(-1).tolist(), {}
        for name, (parts, position_tensor) in self._tables.items():
            table = np.concatenate([part.numpy() for part in parts], dtype=FLOAT32)
            finite = np.asarray(np.isfinite(table).all(axis=1)).tolist()
            positions = position_tensor.tolist()
            row_bytes = table[0].nbytes
            for request_id, rows, logits in self._selection.groups[name].members:
                first = positions[rows.start]
                if all(finite[rows]) and positions[rows.stop - 1] - first == rows.stop - 1 - rows.start:
                    data = table[rows].tobytes()
                    found[request_id] = StepRows(first, row_bytes, data, logprobs[logits])
        return found


def _project(source: Source, rows: list[int]) -> list[torch.Tensor]:
    parts = []
    for i in range(0, len(rows), STATE_CHUNK):
        states = _take(source.buffer, rows[i : i + STATE_CHUNK]).float()
        if source.linear is not None:
            states = torch.nn.functional.linear(states, *source.linear)
        if source.beside is not None:
            states = torch.cat([states, _take(source.beside, rows[i : i + STATE_CHUNK]).float()], dim=1)
        parts.append(_to_host(states))
    return parts


def _log_softmax(logits: torch.Tensor, rows: list[int]) -> torch.Tensor:
    return _take(logits, rows).log_softmax(dim=-1, dtype=torch.float32)


def _take(tensor: torch.Tensor, rows: list[int]) -> torch.Tensor:
    """`tensor[rows]` for rising `rows`: a view where they are consecutive, as when all requests decode."""
    if rows[0] < 0 or rows[-1] >= len(tensor):  # Checked here, where it is an exception and no device assert.
        raise IndexError(f"rows {rows[0]} to {rows[-1]} of {len(tensor)}")
    if rows == list(range(rows[0], rows[-1] + 1)):
        return tensor[rows[0] : rows[-1] + 1]
    index = torch.tensor(rows, device="cpu", pin_memory=tensor.is_cuda)
    return tensor.index_select(0, index.to(tensor.device, non_blocking=True))


def _to_host(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to("cpu", non_blocking=True, copy=True)
