"""The point where each of vLLM's two model runners samples: after a grammar's mask, before all else."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import torch

from credence_tap.batch import Layout


class Batch(NamedTuple):
    layout: Layout
    positions: torch.Tensor
    sampler_overwrites: bool


# Called in place of the sampler, with the logits, a way to describe the batch, and the sampler's own call.
Around = Callable[[torch.Tensor, Callable[[], Batch], Callable[[], Any]], Any]


def wrap_sampling(runner: Any, around: Around) -> None:
    if hasattr(runner, "input_buffers"):
        for sampler in (runner.sampler, getattr(runner, "rejection_sampler", None)):
            if sampler is not None:
                _wrap_v2(sampler, around)
    else:
        _wrap_v1(runner, around)


def _wrap_v1(runner: Any, around: Around) -> None:
    """The older runner, which only vLLM 0.32 has."""
    sample = runner._sample

    def describe(drafts: Any) -> Batch:
        ids = runner.input_batch.req_ids
        counts = [0] * len(ids) if drafts is None else drafts.num_draft_tokens
        token_starts = runner.query_start_loc.np[: len(ids) + 1].tolist()
        layout = Layout(ids, token_starts, list(accumulate((n + 1 for n in counts), initial=0)))
        return Batch(layout, runner.positions, sampler_overwrites=True)

    def tapped(logits: torch.Tensor, spec_decode_metadata: Any) -> Any:
        return around(
            logits, lambda: describe(spec_decode_metadata), lambda: sample(logits, spec_decode_metadata)
        )

    runner._sample = tapped


def _wrap_v2(sampler: Any, around: Around) -> None:
    """The newer runner, whose samplers leave the logits as they are."""
    base = type(sampler)

    def describe(batch: Any) -> Batch:
        layout = Layout(batch.req_ids, batch.query_start_loc_np.tolist(), batch.cu_num_logits_np.tolist())
        return Batch(layout, batch.positions, sampler_overwrites=False)

    def tapped(self: Any, logits: torch.Tensor, input_batch: Any, *args: Any, **kwargs: Any) -> Any:
        return around(
            logits,
            lambda: describe(input_batch),
            lambda: base.__call__(self, logits, input_batch, *args, **kwargs),
        )

    # Python looks `__call__` up on the class, and a subclass keeps vLLM's `isinstance` checks true.
    sampler.__class__ = type(base.__name__, (base,), {"__call__": tapped})
