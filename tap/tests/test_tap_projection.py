"""Uploads, and which projections stay live."""

import asyncio
import base64
import hashlib
import json

import numpy as np
import pytest

from credence_tap.errors import RequestError
from credence_tap.projection import Projection, max_upload_bytes, parse_projection
from credence_tap.registry import Registry, Store

WIDTH = 3


def encode(values: object) -> str:
    return base64.b64encode(np.array(values, "<f4").tobytes()).decode()


def upload(outputs: int = 2, **changes: object) -> bytes:
    weight, bias = encode(np.arange(outputs * WIDTH)), encode(np.ones(outputs))
    name = hashlib.sha256(b"20:" + base64.b64decode(weight) + base64.b64decode(bias)).hexdigest()[:16]
    return json.dumps({"name": name, "layer": 20, "weight": weight, "bias": bias} | changes).encode()


@pytest.mark.parametrize("outputs", [1, 256])
def test_a_sound_upload_is_read(outputs: int) -> None:
    body = upload(outputs)
    projection = parse_projection(body, [20], WIDTH)
    assert projection.name == json.loads(body)["name"]
    assert np.frombuffer(projection.weight, "<f4").tolist() == list(range(outputs * WIDTH))
    assert len(body) <= max_upload_bytes(WIDTH)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"\xff", "JSON object"),
        (b"[]", "JSON object"),
        (b"[" * 5000, "JSON object"),
        (upload(layer=19), "captured layers"),
        (upload(layer=20.0), "captured layers"),
        (upload(layer=21), "name must be"),
        (upload(name="0" * 16), "name must be"),
        (upload(0), "1 to 256"),
        (upload(257), "1 to 256"),
        (upload(weight=encode([1] * 5)), "2 x 3"),
        (upload(weight=None), "weight must be base64"),
        (upload(weight="é"), "weight must be base64"),
        (upload(bias="AAAA"), "bias must be base64"),
        (upload(bias=encode([1, np.inf])), "finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_gets_a_400_that_names_the_fault(body: bytes, message: str) -> None:
    with pytest.raises(RequestError, match=f"^credence_tap: .*{message}") as caught:
        parse_projection(body, [20, 21], WIDTH)
    assert caught.value.status == 400


class Server:
    """An API server with room for two projections."""

    def __init__(self, store: Store[int], owner: str = "first") -> None:
        async def keep(names: list[str], new: Projection | None) -> list[str]:
            await asyncio.sleep(0)
            return store.keep(owner, names, new)

        self.in_use: set[str] = set()
        self.registry = Registry(keep, lambda: self.in_use, capacity=2)

    def add(self, names: str) -> None:
        for name in names:
            asyncio.run(self.registry.add(Projection(name, 0, b"", b"")))

    def require(self, name: str) -> None:
        asyncio.run(self.registry.require(name))


@pytest.fixture
def store() -> Store[int]:
    return Store(lambda projection: projection.layer)


def test_the_least_recently_used_projection_is_evicted(store: Store[int]) -> None:
    server = Server(store)
    server.add("abb")
    server.require("a")
    server.add("c")
    assert set(store.loaded) == {"a", "c"}


def test_an_unknown_name_gets_a_409_and_evicts_nothing(store: Store[int]) -> None:
    server = Server(store)
    server.add("ab")
    with pytest.raises(RequestError) as caught:
        server.require("c")
    assert (caught.value.status, set(store.loaded)) == (409, {"a", "b"})


def test_a_projection_in_use_is_never_evicted(store: Store[int]) -> None:
    server = Server(store)
    server.in_use = {"a", "d"}
    server.add("abcd")
    with pytest.raises(RequestError) as caught:
        server.add("e")
    assert (caught.value.status, set(store.loaded)) == (503, {"a", "d"})


def test_an_upload_serves_other_api_servers_and_stays_while_they_list_it(store: Store[int]) -> None:
    first, second = Server(store), Server(store, "second")
    first.add("a")
    second.require("a")
    first.add("bc")
    assert set(store.loaded) == {"a", "b", "c"}
    second.add("bc")
    assert set(store.loaded) == {"b", "c"}


def test_uploads_at_once_keep_each_other(store: Store[int]) -> None:
    async def both(registry: Registry) -> None:
        await asyncio.gather(*(registry.add(Projection(name, 0, b"", b"")) for name in "ab"))

    asyncio.run(both(Server(store).registry))
    assert set(store.loaded) == {"a", "b"}
