"""An uploaded projection, and its validation."""

import base64
import hashlib
import json
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from credence_tap.errors import RequestError

MAX_OUTPUTS = 256
FLOAT32 = np.dtype("<f4")


class Projection(NamedTuple):
    """A linear map of one layer's states: `weight` [k, hidden] and `bias` [k], as little-endian float32."""

    name: str
    layer: int
    weight: bytes
    bias: bytes


def projection_name(layer: int, weight: bytes, bias: bytes) -> str:
    return hashlib.sha256(b"%d:" % layer + weight + bias).hexdigest()[:16]


def max_upload_bytes(width: int) -> int:
    """A bound on the JSON of the largest projection, with room for an encoder that escapes slashes."""
    return 2 * MAX_OUTPUTS * (width + 1) * FLOAT32.itemsize + 4096


def parse_projection(body: bytes, layers: Collection[int], width: int) -> Projection:
    """The projection in an upload's JSON, for an engine that captures `layers` of this `width`."""
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise RequestError("the body must be a JSON object with name, layer, weight and bias.")
    layer = fields.get("layer")
    if type(layer) is not int or layer not in layers:
        raise RequestError(f"layer must be one of the captured layers, {list(layers)}.")
    weight, bias = _floats("weight", fields.get("weight")), _floats("bias", fields.get("bias"))
    outputs = len(bias) // FLOAT32.itemsize
    if not 1 <= outputs <= MAX_OUTPUTS:
        raise RequestError(f"bias must hold 1 to {MAX_OUTPUTS} floats, and it holds {outputs}.")
    if len(weight) != len(bias) * width:
        found = len(weight) // FLOAT32.itemsize
        raise RequestError(f"weight must hold {outputs} x {width} floats, and it holds {found}.")
    name = projection_name(layer, weight, bias)
    if fields.get("name") != name:
        raise RequestError(f"name must be the hash of the layer, weight and bias, which is {name}.")
    return Projection(name, layer, weight, bias)


def _floats(field: str, text: object) -> bytes:
    malformed = RequestError(f"{field} must be base64 of little-endian float32.")
    if not isinstance(text, str):
        raise malformed
    try:
        data = base64.b64decode(text, validate=True)
        values = np.frombuffer(data, FLOAT32)
    except ValueError:
        raise malformed from None
    if not np.isfinite(values).all():
        raise RequestError(f"{field} must be finite.")
    return data
