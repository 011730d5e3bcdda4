"""The entry point, which vLLM calls in each of its processes before any configuration exists.

It only arranges to be called again as the worker, the scheduler and the HTTP app are made.
"""

import functools
from collections.abc import Callable
from typing import Any

from credence_tap import settings
from credence_tap.errors import report_off

_registered = False


def register() -> None:
    global _registered
    if _registered or settings.disabled_by_environment():
        return
    _registered = True
    try:
        import vllm

        _add_endpoint()  # On an unknown version too, so that GET /v1/tap can say why the tap is off.
        settings.check_version(vllm.__version__)

        from vllm.v1.core.sched.scheduler import Scheduler
        from vllm.v1.worker.worker_base import WorkerWrapperBase

        _after(Scheduler, "__init__", _tap_scheduler)
        _after(WorkerWrapperBase, "init_device", _tap_worker)
    except Exception as error:
        report_off(error)


def _add_endpoint() -> None:
    """Adds ours to vLLM's endpoint plugins.

    An entry point would have to be named in VLLM_PLUGINS, which turns off every plugin that it omits.
    """
    from vllm import plugins

    load = plugins.load_endpoint_plugins

    def load_with_tap(*args: Any, **kwargs: Any) -> Any:
        others = load(*args, **kwargs)
        try:
            from credence_tap.endpoint import Endpoint

            return [*others, Endpoint()]
        except Exception as error:
            report_off(error)
            return others

    plugins.load_endpoint_plugins = load_with_tap


def _after(owner: type, name: str, tap: Callable[[Any], None]) -> None:
    """Calls `tap` on each instance of `owner` once its method `name` has run."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        try:
            if not settings.disabled_by_flag(self.vllm_config.additional_config):
                tap(self)
        except Exception as error:
            report_off(error)
        return result

    setattr(owner, name, wrapper)


def _tap_scheduler(scheduler: Any) -> None:
    from credence_tap.scheduler import SchedulerTap

    SchedulerTap(scheduler)


def _tap_worker(wrapper: Any) -> None:
    from credence_tap.worker import WorkerTap

    WorkerTap(wrapper.worker)
