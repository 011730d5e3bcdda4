"""The worker's tensor work, on a batch of a prefill, an untapped decode and a decode with two drafts."""

import numpy as np
import pytest
import torch

from credence_tap import capture, step
from credence_tap.batch import Layout, select
from credence_tap.errors import UnsupportedError
from credence_tap.messages import Order, StepRows
from credence_tap.step import Source, Step

LAYOUT = Layout(["prefill", "plain", "drafts"], [0, 4, 5, 8], [0, 1, 2, 5])
POSITIONS = [10, 11, 12, 13, 50, 7, 8, 9]
STATES = torch.arange(16.0).reshape(8, 2)
LOGITS = torch.randn(5, 6, generator=torch.Generator().manual_seed(0))
SAMPLED = torch.tensor([[3, -1, -1], [0, -1, -1], [5, 2, 10**9]])


def run(
    prompt_from: int | None = None,
    overwrites: bool = False,
    states: torch.Tensor = STATES,
    positions: list[int] = POSITIONS,
) -> dict[str, StepRows]:
    buffer, logits = states.clone(), LOGITS.clone()
    sources = {"raw": Source(buffer), "sum": Source(buffer, (torch.ones(1, 2), torch.tensor([0.5])))}
    orders = {"prefill": Order("t", "raw", prompt_from), "drafts": Order("t", "sum", None)}
    pending = Step(select(LAYOUT, orders), sources, torch.tensor(positions), logits, overwrites)
    if overwrites:
        logits.div_(0.1)
    pending.sampled(logits, SAMPLED)
    buffer.zero_()  # The next step may run before this one is collected.
    return pending.collect()


def floats(rows: StepRows) -> list[float]:
    return [float(value) for value in np.frombuffer(rows.data, "<f4")]


@pytest.mark.parametrize("overwrites", [False, True])
@pytest.mark.parametrize("chunk", [1, 3, 64])
def test_each_sampled_token_gets_its_row_and_raw_logprob(
    overwrites: bool, chunk: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(step, "LOGIT_CHUNK", chunk)
    monkeypatch.setattr(step, "STATE_CHUNK", chunk)
    found, logprobs = run(overwrites=overwrites), LOGITS.log_softmax(1).numpy()
    assert {name: (rows.position, rows.row_bytes, floats(rows)) for name, rows in found.items()} == {
        "prefill": (13, 8, [6, 7]),
        "drafts": (7, 4, [21.5, 25.5, 29.5]),
    }
    assert found["prefill"].logprobs == pytest.approx([logprobs[0, 3]])
    assert found["drafts"].logprobs[:2] == pytest.approx([logprobs[2, 5], logprobs[3, 2]])


def test_prompt_rows_are_kept_where_ordered() -> None:
    rows = run(prompt_from=0)["prefill"]
    assert (rows.position, floats(rows), len(rows.logprobs)) == (10, list(range(8)), 1)


def test_an_unwritten_or_misplaced_row_loses_only_its_request() -> None:
    unwritten = STATES.clone()
    unwritten[6, 0] = torch.nan
    assert list(run(states=unwritten)) == ["prefill"]
    assert list(run(positions=[*POSITIONS[:-1], 0])) == ["prefill"]


def test_a_row_outside_the_buffer_raises_on_the_host() -> None:
    with pytest.raises(IndexError, match="rows 5 to 7 of 7"):
        run(states=STATES[:7])


def model_with(name: str) -> torch.nn.Module:
    blocks = [torch.nn.ModuleDict({name: torch.nn.RMSNorm(2)}) for _ in range(3)]
    return torch.nn.ModuleDict({"layers": torch.nn.ModuleList(blocks)})


def test_the_hook_copies_the_norms_output_and_skips_what_does_not_fit() -> None:
    model, buffer = model_with("input_layernorm"), torch.zeros(4, 2)
    norm = capture.first_norm(model, 3, 1)
    assert norm is model.get_submodule("layers.1.input_layernorm")
    capture.attach(norm, buffer)
    with torch.inference_mode():
        norm(STATES.reshape(4, 2, 2))
        assert not buffer.any()
        assert torch.equal(norm(STATES)[:4], buffer)


def test_a_block_with_no_known_norm_is_unsupported() -> None:
    with pytest.raises(UnsupportedError, match="Block 1"):
        capture.first_norm(model_with("post_attention_layernorm"), 3, 1)
