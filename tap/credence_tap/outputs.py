"""vLLM's step outputs, extended to carry rows from the worker to the scheduler."""

import dataclasses
from collections.abc import Callable
from typing import Any

from vllm.v1.outputs import AsyncModelRunnerOutput, ModelRunnerOutput

from credence_tap.messages import StepRows

_FIELDS = [field.name for field in dataclasses.fields(ModelRunnerOutput)]


class TappedOutput(ModelRunnerOutput):  # type: ignore[misc]
    """A step's output with its rows, or with the reason why the tap is off. vLLM 0.36's class has slots."""

    def __init__(self, output: Any, rows: dict[str, StepRows] | str) -> None:
        for name in _FIELDS:
            setattr(self, name, getattr(output, name))
        self.credence_tap = rows


class _LaterOutput(AsyncModelRunnerOutput):  # type: ignore[misc]
    def __init__(self, inner: Any, finish: Callable[[Any], Any]) -> None:
        self._inner, self._finish = inner, finish

    def get_output(self) -> Any:
        return self._finish(self._inner.get_output())

    def get_kv_connector_output(self) -> Any:
        return self._inner.get_kv_connector_output()


def when_ready(output: Any, finish: Callable[[Any], Any]) -> Any:
    """`finish(output)`, put off until vLLM itself waits for an asynchronous output."""
    return _LaterOutput(output, finish) if isinstance(output, AsyncModelRunnerOutput) else finish(output)
