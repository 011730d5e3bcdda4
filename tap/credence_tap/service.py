"""The tap's state in one API server: whether it is active, its projections, and its open replies."""

import uuid
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from credence_tap import KEY, PROTOCOL
from credence_tap.delivery import Delivery
from credence_tap.errors import RequestError, UnsupportedError
from credence_tap.messages import KEEP_RPC, OPEN_RPC, RAW_PREFIX
from credence_tap.projection import Projection
from credence_tap.registry import Registry
from credence_tap.reply import Reply


class Service:
    """A tap that all workers have confirmed."""

    def __init__(self, engine: Any, layers: list[int]) -> None:
        from vllm.tokenizers.detokenizer_utils import convert_ids_list_to_tokens

        tokenizer = engine.output_processor.tokenizer

        def spell(token_id: int) -> str:
            return "" if tokenizer is None else str(convert_ids_list_to_tokens(tokenizer, [token_id])[0])

        self.layers, self.width = layers, engine.model_config.get_hidden_size()
        self.delivery = Delivery(engine, spell)
        self.registry = Registry(self._keep, self.delivery.sources_in_use)
        self._engine, self._owner = engine, uuid.uuid4().hex

    @classmethod
    async def open(cls, engine: Any) -> "Service":
        statuses = await _call_workers(engine, OPEN_RPC)
        for status in statuses:
            if status["reason"]:
                raise UnsupportedError(status["reason"])
            if status["layers"] != statuses[0]["layers"]:
                raise UnsupportedError("The workers capture different layers.")
        return cls(engine, statuses[0]["layers"])

    def status(self) -> dict[str, Any]:
        state = {"protocol": PROTOCOL, "active": True, "layers": self.layers, "width": self.width}
        return state | {"sampling": self._engine.model_config.get_diff_sampling_param()}

    async def require(self, source: str) -> None:
        """Raises unless the workers can give rows of `source`."""
        if not source.startswith(RAW_PREFIX):
            await self.registry.require(source)
        elif source not in [f"{RAW_PREFIX}{layer}" for layer in self.layers]:
            raise RequestError(f"raw states exist only for the captured layers, {self.layers}.")

    async def _keep(self, names: list[str], upload: Projection | None) -> set[str]:
        held = await _call_workers(self._engine, KEEP_RPC, self._owner, names, upload and list(upload))
        return set(names).intersection(*held)


def reply_for(arguments: Mapping[str, object]) -> Reply:
    """The reply that a request's `vllm_xargs` ask for."""
    source, prompt_from = arguments.get(KEY), arguments.get(f"{KEY}_from")
    if not isinstance(source, str):
        raise RequestError(f'{KEY} must be the name of a projection, or "{RAW_PREFIX}LAYER".')
    if prompt_from is None or (type(prompt_from) is int and prompt_from >= 0):
        return Reply(source, prompt_from)
    raise RequestError(f"{KEY}_from must be a position in the prompt, counted from 0.")


def inactive(reason: str) -> RequestError:
    return RequestError(f"the tap is off. {reason}", HTTPStatus.CONFLICT)


async def _call_workers(engine: Any, method: str, *args: object) -> list[Any]:
    """Every worker's result. `collective_rpc` would return only those of the first data-parallel rank."""
    ranks = await engine.engine_core.call_utility_all_async("collective_rpc", method, None, args, None)
    return [result for rank in ranks for result in rank]
