"""The tap around the API server's engine client: orders go in with requests, and parcels come off outputs."""

import copy
import functools
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from credence_tap import KEY
from credence_tap.errors import RequestError, report_off
from credence_tap.messages import INTERNAL_KEY, Order, Parcel, order_of
from credence_tap.reply import Choice, Reply

LOST = "The engine lost this choice's rows."

_current: ContextVar[Reply | None] = ContextVar(KEY, default=None)


class Delivery:
    """Routes rows to replies. It holds them weakly, as a stream that never starts runs no clean-up."""

    def __init__(self, engine: Any, spell: Callable[[int], str]) -> None:
        self.reason: str | None = None  # Why the tap has turned off.
        self._spell = functools.cache(spell)
        self._open: WeakSet[Reply] = WeakSet()
        self._by_ticket: WeakValueDictionary[str, Choice] = WeakValueDictionary()
        self._by_state: WeakKeyDictionary[Any, Choice] = WeakKeyDictionary()

        self._processor = processor = engine.output_processor
        self._generate, self._add, self._process = (
            engine.generate,
            processor.add_request,
            processor.process_outputs,
        )
        engine.generate = self._tapped_generate
        processor.add_request = self._tapped_add
        processor.process_outputs = self._tapped_process

    def sources_in_use(self) -> set[str]:
        return {reply.source for reply in self._open}

    @contextmanager
    def ordering(self, reply: Reply) -> Iterator[None]:
        """Opens `reply`, and taps for it what this task generates meanwhile."""
        self._open.add(reply)
        token = _current.set(reply)
        try:
            yield
        finally:
            _current.reset(token)

    def close(self, reply: Reply) -> None:
        self._open.discard(reply)

    def _tapped_generate(self, prompt: Any, sampling_params: Any, *args: Any, **kwargs: Any) -> Any:
        reply, extra = _current.get(), getattr(sampling_params, "extra_args", None) or {}
        if reply is not None or INTERNAL_KEY in extra:  # On any route, only this method may set that key.
            sampling_params = copy.copy(sampling_params)
            sampling_params.extra_args = {key: value for key, value in extra.items() if key != INTERNAL_KEY}
        if reply is not None:
            self._order(reply, prompt, sampling_params)
        return self._generate(prompt, sampling_params, *args, **kwargs)

    def _order(self, reply: Reply, prompt: Any, params: Any) -> None:
        if reply.prompt_from is not None:
            last = len(prompt.get("prompt_token_ids") or ()) - 1
            if reply.prompt_from > last:
                raise RequestError(f"{KEY}_from must be a position among the prompt's {last + 1} tokens.")
            if reply.prompt_from < last:
                params.skip_reading_prefix_cache = True  # A cached position is not computed, so has no state.
        ticket = secrets.token_hex(16)
        for i, choice in enumerate(reply.add_choices(params.n)):
            self._by_ticket[f"{ticket}/{i}"] = choice
        params.extra_args[INTERNAL_KEY] = Order(ticket, reply.source, reply.prompt_from).pack()

    def _tapped_add(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        result = self._add(request, *args, **kwargs)
        try:
            if order := order_of(request.sampling_params):
                state = self._processor.request_states[request.request_id]
                if choice := self._by_ticket.get(f"{order.ticket}/{state.request_index}"):
                    self._by_state[state] = choice
        except Exception as error:
            self._turn_off(report_off(error))
        return result

    def _tapped_process(self, outputs: list[Any], *args: Any, **kwargs: Any) -> Any:
        # First, since vLLM merges outputs, and would show a client what is left in `kv_transfer_params`.
        for output in outputs:
            try:
                self._receive(output)
            except Exception as error:
                self._turn_off(self.reason or report_off(error))
        return self._process(outputs, *args, **kwargs)

    def _receive(self, output: Any) -> None:
        parcel = None
        if output.kv_transfer_params and INTERNAL_KEY in output.kv_transfer_params:
            parcel = output.kv_transfer_params.pop(INTERNAL_KEY)
            output.kv_transfer_params = output.kv_transfer_params or None
        state = self._processor.request_states.get(output.request_id)
        if state is None or not output.new_token_ids or (choice := self._by_state.get(state)) is None:
            return
        if parcel is None:
            choice.fail(LOST)
        elif isinstance(parcel, str):
            self._turn_off(parcel)
        else:
            choice.feed(Parcel(*parcel), [self._spell(token) for token in output.new_token_ids])

    def _turn_off(self, reason: str) -> None:
        self.reason = self.reason or reason
        for reply in self._open:
            for choice in reply.choices:
                choice.fail(self.reason)
