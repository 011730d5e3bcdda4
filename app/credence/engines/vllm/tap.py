"""The gateway's side of `credence-tap`, the plugin whose protocol is in tap/README.md."""

from base64 import b64decode, b64encode

from credence.engines.base import Json, Tap
from credence.engines.http_client import HttpClient
from credence.engines.vllm.protocol import expecting
from credence.errors import CredenceError, RequestError, UnfitEngine

PROTOCOL = 1
KEY = "credence_tap"


async def plugin_state(client: HttpClient) -> Json:
    """What the plugin says of itself, which is nothing where it is not installed."""
    try:
        return await client.call("tap")
    except RequestError as error:
        if error.status not in (404, 405):
            raise
        return {}


async def tapped_layer(client: HttpClient, layer: int | None) -> int:
    """`layer`, or the plugin's first, once it is sure that the plugin captures it."""
    state = await plugin_state(client)
    if not state:
        raise UnfitEngine("This vLLM lacks the plugin. Install `credence-tap` beside it.")
    if state.get("protocol") != PROTOCOL:
        raise UnfitEngine("This vLLM has `credence-tap` of another release. Install this one's beside it.")
    with expecting("the plugin's state"):
        if not state["active"]:
            raise UnfitEngine(f"The plugin has turned itself off: {state['reason']}")
        if layer is not None and layer not in state["layers"]:
            flag = f'{{"{KEY}": {{"layers": {sorted([*state["layers"], layer])}}}}}'
            raise UnfitEngine(
                f"The plugin does not tap layer {layer}. Start vLLM with --additional-config '{flag}'."
            )
        return int(state["layers"][0] if layer is None else layer)


def with_tap(request: Json, tap: Tap, prompt_from: int | None = None) -> Json:
    own = {KEY: tap.name} | ({} if prompt_from is None else {f"{KEY}_from": prompt_from})
    return request | {"vllm_xargs": (request.get("vllm_xargs") or {}) | own}


def require_no_tap(request: Json) -> None:
    """Raises for a client's request that names the plugin. Its states are for the gateway alone."""
    for name in ("vllm_xargs", "kv_transfer_params"):
        given = request.get(name)
        if given is not None and (not isinstance(given, dict) or any(key.startswith(KEY) for key in given)):
            raise RequestError(f"`{name}` must be an object without `{KEY}` keys.", param=name)


def is_unknown_tap(error: CredenceError) -> bool:
    """Whether the plugin refused a tap before generating, as it does after a restart."""
    return error.status == 409


async def upload(client: HttpClient, tap: Tap) -> None:
    if tap.weight is not None and tap.bias is not None:
        weight, bias = (b64encode(array.tobytes()).decode() for array in (tap.weight, tap.bias))
        await client.call(
            "tap/projections", {"name": tap.name, "layer": tap.layer, "weight": weight, "bias": bias}
        )


def rows_in(reply: Json) -> bytes:
    """All the rows of a whole reply with one choice: the prompt's, and then the generated tokens'."""
    with expecting("the tap's rows"):
        return b"".join(b64decode(piece["rows"], validate=True) for piece in reply["tap"])
