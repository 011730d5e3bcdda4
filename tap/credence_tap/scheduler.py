"""The tap in the engine core: it pairs each token that vLLM accepted with the row it was sampled from.

Rows of rejected drafts, of unfinished prefill and of recomputation after a preemption meet no token, and
are dropped. Prompt rows wait here for the first token, since vLLM sends no output before it.
"""

from typing import Any
from weakref import WeakKeyDictionary

from credence_tap import KEY
from credence_tap.errors import report_off
from credence_tap.messages import INTERNAL_KEY, Order, Parcel, StepRows, order_of


class PromptCursor:
    """Collects the rows of positions `start` up to `stop`, each once, from steps that may repeat them."""

    def __init__(self, start: int, stop: int) -> None:
        self._next, self._stop = start, stop
        self._parts: list[bytes] = []

    def take(self, rows: StepRows) -> None:
        first, size = rows.position, rows.row_bytes
        end = min(self._stop, first + len(rows.data) // size)
        if first <= self._next < end:
            self._parts.append(rows.data[(self._next - first) * size : (end - first) * size])
            self._next = end

    def flush(self) -> bytes | None:
        """The rows not yet handed out, or None where some never came."""
        parts, self._parts = self._parts, []
        return b"".join(parts) if self._next >= self._stop else None


def pack(rows: StepRows, position: int, count: int, prompt_rows: bytes) -> Parcel | None:
    """The parcel for `count` tokens, the first sampled at `position`, or None where `rows` are others."""
    skipped = len(rows.data) // rows.row_bytes - len(rows.logprobs)
    if rows.position + skipped != position or count > len(rows.logprobs):
        return None
    data = rows.data[skipped * rows.row_bytes : (skipped + count) * rows.row_bytes]
    return Parcel(prompt_rows, data, rows.logprobs[:count])


class SchedulerTap:
    """Gives each tapped output a parcel, None where its rows are lost, or the reason why the tap is off."""

    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._reason: str | None = None
        self._cursors: WeakKeyDictionary[Any, PromptCursor] = WeakKeyDictionary()
        self._update, scheduler.update_from_output = scheduler.update_from_output, self._tapped_update

    def _tapped_update(self, scheduler_output: Any, model_runner_output: Any) -> Any:
        tapped = {}
        try:  # Before the update, which forgets finished requests.
            for request_id in scheduler_output.num_scheduled_tokens:
                request = self._scheduler.requests.get(request_id)
                if request is not None and (order := order_of(request.sampling_params)):
                    tapped[request_id] = request, order
        except Exception as error:
            self._reason = self._reason or report_off(error)
        result = self._update(scheduler_output, model_runner_output)
        try:
            if tapped:
                self._attach(tapped, self._reason or getattr(model_runner_output, KEY, {}), result)
        except Exception as error:
            self._reason = self._reason or report_off(error)
        return result

    def _attach(
        self, tapped: dict[str, tuple[Any, Order]], found: dict[str, StepRows] | str, result: Any
    ) -> None:
        outputs = {output.request_id: output for client in result.values() for output in client.outputs}
        for request_id, (request, order) in tapped.items():
            output = outputs.get(request_id)
            count = len(output.new_token_ids) if output is not None else 0
            parcel: Parcel | str | None
            try:
                parcel = found if isinstance(found, str) else self._parcel(request, order, found, count)
            except Exception as error:
                parcel = found = self._reason = report_off(error)
            if output is not None and count:
                output.kv_transfer_params = {**(output.kv_transfer_params or {}), INTERNAL_KEY: parcel}

    def _parcel(self, request: Any, order: Order, found: dict[str, StepRows], count: int) -> Parcel | None:
        if (rows := found.get(request.request_id)) is None:
            return None
        prompt_rows: bytes | None = b""
        if order.prompt_from is not None:
            cursor = PromptCursor(order.prompt_from, request.num_prompt_tokens - 1)
            cursor = self._cursors.setdefault(request, cursor)
            cursor.take(rows)
            prompt_rows = cursor.flush() if count else None
        if not count or prompt_rows is None:
            return None
        return pack(rows, request.num_tokens - count - 1, count, prompt_rows)
