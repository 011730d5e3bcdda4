"""The worker's wrappers, around a stand-in for vLLM's newer runner: no fault of the tap may reach vLLM."""

import importlib
import sys
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock, patch

import numpy as np
import pytest
import torch

from credence_tap.messages import INTERNAL_KEY, Order
from credence_tap.step import Step

TOKEN = 2


@dataclass(slots=True)
class Output:
    tokens: list[list[int]]


class AsyncOutput:
    def __init__(self, output: Output) -> None:
        self.output = output

    def get_output(self) -> Output:
        return self.output


@pytest.fixture(scope="module")
def tap_class() -> Any:
    rank = SimpleNamespace(is_last_rank=True, rank_in_group=0)
    modules = {
        "vllm": SimpleNamespace(envs=SimpleNamespace(VLLM_USE_RUST_FRONTEND=False)),
        "vllm.distributed": SimpleNamespace(get_pp_group=lambda: rank, get_tp_group=lambda: rank),
        "vllm.v1.outputs": SimpleNamespace(ModelRunnerOutput=Output, AsyncModelRunnerOutput=AsyncOutput),
    }
    importlib.import_module("credence_tap.capture")  # Outside the patch: it can be imported only once.
    with patch.dict(sys.modules, modules):
        return importlib.import_module("credence_tap.worker").WorkerTap


class Sampler:
    def __call__(self, logits: torch.Tensor, input_batch: Any) -> Any:
        return SimpleNamespace(sampled_token_ids=logits.argmax(1, keepdim=True))


class Worker:
    """A worker and its runner in one, with a model of four blocks and one request of one token."""

    device = "cpu"
    input_buffers = None

    def __init__(self, norm: str = "input_layernorm", microbatching: bool = False) -> None:
        self.model_runner, self.sampler, self.bypass = self, Sampler(), False
        blocks = torch.nn.ModuleList(torch.nn.ModuleDict({norm: torch.nn.Identity()}) for _ in range(4))
        self.model = torch.nn.ModuleDict({"layers": blocks, "norm": torch.nn.Identity()})
        self.vllm_config = config = MagicMock(additional_config={}, speculative_config=None)
        config.model_config = MagicMock(
            runner_type="generate", is_encoder_decoder=False, is_diffusion=False, dtype=torch.float32
        )
        config.model_config.get_total_num_hidden_layers.return_value = 4
        config.model_config.get_hidden_size.return_value = 2
        config.scheduler_config.max_num_batched_tokens = 8
        config.cache_config.kv_sharing_fast_prefill = False
        config.parallel_config = SimpleNamespace(
            use_ubatching=microbatching,
            use_sequence_parallel_moe=False,
            prefill_context_parallel_size=1,
            enable_batch_sharded_sampling=False,
            enable_elastic_ep=False,
        )

    def load_model(self) -> None:
        pass

    def get_model(self) -> torch.nn.Module:
        return self.model

    def execute_model(self, scheduled: Any) -> None:
        if not self.bypass:
            self.model.get_submodule("layers.2.input_layernorm")(torch.tensor([[3.0, 4.0]]))
            self.model["norm"](torch.tensor([[5.0, 6.0]]))

    def sample_tokens(self) -> Any:
        starts = np.array([0, 1])
        batch = SimpleNamespace(
            req_ids=["r"], query_start_loc_np=starts, cu_num_logits_np=starts, positions=torch.tensor([0])
        )
        return AsyncOutput(Output(self.sampler(torch.eye(3)[TOKEN:], batch).sampled_token_ids.tolist()))


def start(tap_class: Any, **options: Any) -> Any:
    worker = Worker(**options)
    tap_class(worker)
    worker.load_model()
    return worker


def step(worker: Any) -> Any:
    """What the tap added to a step's output, whose token must be the model's own."""
    params = SimpleNamespace(extra_args={INTERNAL_KEY: Order("t", "raw:2", None).pack()})
    new = [SimpleNamespace(req_id="r", sampling_params=params)]
    counts = {"num_scheduled_tokens": {"r": 1}, "total_num_scheduled_tokens": 1}
    worker.execute_model(SimpleNamespace(finished_req_ids=(), scheduled_new_reqs=new, **counts))
    output = worker.sample_tokens().get_output()
    assert output.tokens == [[TOKEN]]
    return getattr(output, "credence_tap", None)


def test_rows_come_only_once_an_api_server_is_there_to_take_them(tap_class: Any) -> None:
    worker = start(tap_class)
    assert step(worker) is None
    assert worker.credence_tap_open() == {"reason": None, "layers": [2]}
    assert step(worker)["r"].data == np.array([3, 4, 5, 6], "<f4").tobytes()


def test_the_compile_cache_key_names_the_layers_exactly_when_they_are_hooked(tap_class: Any) -> None:
    assert start(tap_class).vllm_config.additional_config == {"credence_tap_hooked": [2, 4]}
    unknown, refused = start(tap_class, norm="other"), start(tap_class, microbatching=True)
    for worker, reason in [(unknown, "no norm"), (refused, "microbatching")]:
        assert worker.vllm_config.additional_config == {}
        assert reason in worker.credence_tap_open()["reason"]


def test_a_silent_hook_gives_no_stale_row(tap_class: Any) -> None:
    never, later = start(tap_class), start(tap_class)
    never.credence_tap_open()
    later.credence_tap_open()
    step(later)
    never.bypass = later.bypass = True
    assert "bypasses" in step(never)
    assert step(later) == {}


@pytest.mark.parametrize("method", ["__init__", "sampled", "collect"])
def test_a_fault_turns_the_tap_off_and_changes_no_token(tap_class: Any, method: str) -> None:
    worker = start(tap_class)
    worker.credence_tap_open()
    with patch.object(Step, method, side_effect=MemoryError):
        assert "MemoryError" in step(worker)
    assert "MemoryError" in step(worker)
