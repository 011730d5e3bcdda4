"""The tap in a worker: it hooks the model as it loads, and adds rows to each step's output.

vLLM's own calls always stand outside the `try` blocks, so its errors stay its own and ours never reach it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from vllm import envs
from vllm.distributed import get_pp_group, get_tp_group

from credence_tap import KEY, capture, logger, settings
from credence_tap.batch import select
from credence_tap.errors import UnsupportedError, report_off
from credence_tap.messages import KEEP_RPC, OPEN_RPC, RAW_PREFIX, Order, StepRows, order_of
from credence_tap.outputs import TappedOutput, when_ready
from credence_tap.projection import FLOAT32, Projection
from credence_tap.registry import Store
from credence_tap.runners import Batch, wrap_sampling
from credence_tap.step import Source, Step

# In `additional_config`, which is part of the compile cache's key, exactly when the graph has the hooks.
HOOKED_KEY = f"{KEY}_hooked"


class WorkerTap:
    """The tap of one worker. It wraps instances, so any platform's worker and runner classes will do."""

    def __init__(self, worker: Any) -> None:
        self._worker, self._config = worker, worker.vllm_config
        self._reason: str | None = None  # Why the tap is off.
        self._layers: list[int] = []
        self._buffers: list[torch.Tensor] = []
        self._raw: dict[str, Source] = {}
        self._store = Store(self._load_projection)
        self._answers = False  # Whether this is the rank whose output the scheduler gets.
        self._opened = False
        self._proven = False  # Whether the hooks have ever written a row.
        self._orders: dict[str, Order] = {}
        self._tapping = False  # Whether the step under way has an order.
        self._step: Step | None = None

        setattr(worker, OPEN_RPC, self._open)
        setattr(worker, KEEP_RPC, self._keep)
        self._load_model, worker.load_model = worker.load_model, self._load_and_attach

    def _load_and_attach(self, *args: Any, **kwargs: Any) -> Any:
        try:
            self._plan()
        except Exception as error:
            self._turn_off(error)
        result = self._load_model(*args, **kwargs)  # Compilation and graph capture come later.
        try:
            if self._reason is None and get_pp_group().is_last_rank:
                self._attach()
        except Exception as error:
            self._turn_off(error)
            if not self._buffers:
                self._config.additional_config.pop(HOOKED_KEY, None)
        return result

    def _plan(self) -> None:
        settings.check_mode(self._config, bool(envs.VLLM_USE_RUST_FRONTEND))
        extra, count = self._config.additional_config, self._config.model_config.get_total_num_hidden_layers()
        self._layers = settings.choose_layers(extra.get(KEY), count)
        # Before loading, since some models copy the configuration.
        extra[HOOKED_KEY] = [*self._layers, count]

    def _attach(self) -> None:
        runner, model = self._worker.model_runner, self._config.model_config
        count = model.get_total_num_hidden_layers()
        shape = self._config.scheduler_config.max_num_batched_tokens, model.get_hidden_size()
        norms = [capture.first_norm(runner.get_model(), count, layer) for layer in self._layers]
        # With the final state beside each raw one, a fit needs no reads for the read's heads.
        norms.append(capture.final_norm(runner.get_model(), count))
        buffers = [torch.zeros(shape, dtype=model.dtype, device=self._worker.device) for _ in norms]
        for norm, buffer in zip(norms, buffers, strict=True):
            capture.attach(norm, buffer)
            self._buffers.append(buffer)
        for layer, buffer in zip(self._layers, buffers[:-1], strict=True):
            self._raw[f"{RAW_PREFIX}{layer}"] = Source(buffer, beside=buffers[-1])
        if hasattr(runner, "model_memory_usage"):
            runner.model_memory_usage += sum(buffer.nbytes for buffer in buffers)
        if get_tp_group().rank_in_group == 0:  # Every rank has the whole state.
            wrap_sampling(runner, self._around_sampler)
            self._execute_model, runner.execute_model = runner.execute_model, self._execute
            self._sample_tokens, runner.sample_tokens = runner.sample_tokens, self._sample
            self._answers = True
            logger.info("%s captures the first norm of blocks %s.", KEY, self._layers)

    def _open(self) -> dict[str, Any]:
        """This worker's status. Orders count only from now on, as an API server is there to take the rows."""
        self._opened = True
        return {"reason": self._reason, "layers": self._layers}

    def _keep(self, owner: str, names: list[str], upload: list[Any] | None) -> list[str]:
        if not self._answers:
            return names
        try:
            return self._store.keep(owner, names, Projection(*upload) if upload else None)
        except Exception:
            logger.exception("%s could not load a projection.", KEY)
            return []

    def _load_projection(self, projection: Projection) -> Source:
        buffer = self._raw[f"{RAW_PREFIX}{projection.layer}"].buffer
        weight, bias = (
            torch.tensor(np.frombuffer(data, FLOAT32), device=buffer.device)
            for data in (projection.weight, projection.bias)
        )
        return Source(buffer, (weight.view(len(bias), buffer.shape[1]), bias))

    def _execute(self, scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            if self._opened and self._reason is None:
                self._begin(scheduler_output)
        except Exception as error:
            self._turn_off(error)
        return self._execute_model(scheduler_output, *args, **kwargs)

    def _begin(self, scheduled: Any) -> None:
        for request_id in scheduled.finished_req_ids:
            self._orders.pop(request_id, None)
        for request in scheduled.scheduled_new_reqs:
            if order := order_of(request.sampling_params):
                self._orders[request.req_id] = order
        self._tapping = not self._orders.keys().isdisjoint(scheduled.num_scheduled_tokens)
        if self._tapping:
            with torch.inference_mode():
                for buffer in self._buffers:  # A row that no hook writes must not pass for a new one.
                    buffer[: scheduled.total_num_scheduled_tokens, 0].fill_(torch.nan)

    def _around_sampler(
        self, logits: torch.Tensor, describe: Callable[[], Batch], sample: Callable[[], Any]
    ) -> Any:
        if not self._tapping or self._reason is not None:
            return sample()
        step = None
        try:
            step = self._prepare(logits, describe())
        except Exception as error:
            self._turn_off(error)
        output = sample()
        try:
            if step is not None:
                step.sampled(logits, output.sampled_token_ids)
                self._step = step
        except Exception as error:
            self._turn_off(error)
        return output

    def _prepare(self, logits: torch.Tensor, batch: Batch) -> Step | None:
        sources = self._raw | self._store.loaded
        # An aborted request can outlive its projection by a step.
        orders = {key: order for key, order in self._orders.items() if order.source in sources}
        selection = select(batch.layout, orders)
        if not selection.groups:
            return None
        return Step(selection, sources, batch.positions, logits, batch.sampler_overwrites)

    def _sample(self, *args: Any, **kwargs: Any) -> Any:
        output = self._sample_tokens(*args, **kwargs)
        step, self._step, self._tapping = self._step, None, False
        if output is None or (step is None and self._reason is None):
            return output
        return when_ready(output, lambda ready: self._finish(ready, step))

    def _finish(self, output: Any, step: Step | None) -> Any:
        try:
            rows = self._collect(step)
        except Exception as error:
            rows = self._turn_off(error)
        return TappedOutput(output, rows)

    def _collect(self, step: Step | None) -> dict[str, StepRows] | str:
        if self._reason is not None or step is None:
            return self._reason or {}
        rows = step.collect()
        if not rows and not self._proven:
            return self._turn_off(UnsupportedError("This model's forward pass bypasses the tap's hook."))
        self._proven = True
        return rows

    def _turn_off(self, error: Exception) -> str:
        self._reason = self._reason or report_off(error)
        return self._reason
