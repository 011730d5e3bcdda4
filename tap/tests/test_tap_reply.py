"""From parcels on vLLM's outputs to pieces in a reply."""

import base64
import gc
import json
import math
from types import SimpleNamespace
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from credence_tap.delivery import Delivery
from credence_tap.errors import RequestError
from credence_tap.messages import INTERNAL_KEY, Order, Parcel
from credence_tap.reply import Reply
from credence_tap.service import reply_for

CHUNK = 'data: {"id":"x","choices":[]}\n\n'


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 1), st.lists(st.text(), min_size=1, max_size=3), st.booleans())))
def test_pieces_have_no_gap_or_overlap_wherever_chunks_break(
    steps: list[tuple[int, list[str], bool]],
) -> None:
    reply, events = Reply("s", None), []
    choices = reply.add_choices(1) + reply.add_choices(1)
    fed: list[list[str]] = [[], []]
    for index, tokens, chunk_follows in steps:
        numbers = range(len(fed[index]), len(fed[index]) + len(tokens))
        choices[index].feed(Parcel(b"", bytes(numbers), [float(n) for n in numbers]), tokens)
        fed[index] += tokens
        if chunk_follows:
            events.append(reply.splice(CHUNK))
    found: list[list[str]] = [[], []]
    for event in [*events, reply.splice(CHUNK)]:
        assert event.index("\n") == len(event) - 2
        chunk = json.loads(event.removeprefix("data: "))
        for piece in chunk.pop("tap", []):
            assert piece["start"] == len(found[piece["index"]])
            expected = list(range(piece["start"], piece["start"] + len(piece["tokens"])))
            assert list(base64.b64decode(piece["rows"])) == piece["logprobs"] == expected
            found[piece["index"]] += piece["tokens"]
        assert chunk == {"id": "x", "choices": []}
    assert found == fed


def test_prompt_rows_come_first_and_logprobs_that_are_not_finite_are_null() -> None:
    reply = Reply("s", 0)
    reply.add_choices(1)[0].feed(Parcel(b"abc", b"def", [math.nan, -math.inf, -1]), "xyz")
    assert reply.drain() == [
        {"index": 0, "prompt": True, "rows": "YWJj"},
        {"index": 0, "start": 0, "rows": "ZGVm", "logprobs": [None, None, -1], "tokens": ["x", "y", "z"]},
    ]


@pytest.mark.parametrize("event", ["data: [DONE]\n\n", 'data: {"error": {}}\n\n', ": keep-alive\n\n"])
def test_only_chunks_get_pieces(event: str) -> None:
    reply = Reply("s", None)
    reply.add_choices(1)[0].fail("Lost.")
    assert reply.splice(event) == event
    assert "Lost." in reply.splice(CHUNK)


@pytest.mark.parametrize(("source", "start"), [(1, None), (["a"], None), ("a", -1), ("a", 1.5), ("a", "1")])
def test_malformed_arguments_are_refused(source: object, start: object) -> None:
    with pytest.raises(RequestError):
        reply_for({"credence_tap": source, "credence_tap_from": start})


class State:
    def __init__(self, request_index: int) -> None:
        self.request_index = request_index


class Engine:
    """vLLM's engine client and output processor in one. Choice i of a prompt is request `NAME + i`."""

    def __init__(self) -> None:
        self.output_processor = self
        self.request_states: dict[str, State] = {}
        self.delivery = Delivery(self, chr)

    def generate(self, prompt: Any, params: Any, name: str) -> Any:
        for i in range(params.n):
            self.add_request(SimpleNamespace(request_id=f"{name}{i}", sampling_params=params), i)
        return params

    def add_request(self, request: Any, index: int) -> None:
        self.request_states[request.request_id] = State(index)

    def process_outputs(self, outputs: list[Any]) -> Any:
        return outputs[0].kv_transfer_params

    def order(self, reply: Reply, name: str = "a", n: int = 1) -> Any:
        params = SimpleNamespace(n=n, extra_args=None, skip_reading_prefix_cache=False)
        with self.delivery.ordering(reply):
            return self.generate({"prompt_token_ids": [1, 2, 3]}, params, name)

    def emit(self, request_id: str, parcel: object, token: int = ord("x")) -> Any:
        carrier = {INTERNAL_KEY: parcel}
        output = SimpleNamespace(request_id=request_id, new_token_ids=[token], kv_transfer_params=carrier)
        return self.process_outputs([output])


PARCEL = [b"", b"abc", [-1.0]]


def test_a_parcel_reaches_its_choice_and_never_vllms_reply() -> None:
    engine, reply = Engine(), Reply("s", None)
    engine.order(reply, "a", n=2)
    engine.order(reply, "b", n=2)
    assert engine.emit("b1", PARCEL) is None
    assert reply.drain() == [{"index": 3, "start": 0, "rows": "YWJj", "logprobs": [-1], "tokens": ["x"]}]


def test_a_client_cannot_place_an_order_itself() -> None:
    params = SimpleNamespace(n=1, extra_args={INTERNAL_KEY: Order("t", "raw:1", 0).pack(), "other": 1})
    assert Engine().generate({}, params, "a").extra_args == {"other": 1}


def test_lost_rows_end_one_choice_with_one_error() -> None:
    engine, reply = Engine(), Reply("s", None)
    engine.order(reply)
    for parcel in (PARCEL, None, PARCEL, None):
        engine.emit("a0", parcel)
    assert [piece.get("tokens") or list(piece) for piece in reply.drain()] == [["x"], ["index", "error"]]
    assert engine.delivery.reason is None


@pytest.mark.parametrize(
    ("parcel", "token", "reason"), [("Broken.", 1, "Broken."), (PARCEL, -1, "ValueError")]
)
def test_a_fault_turns_the_tap_off_and_tells_every_reply(parcel: object, token: int, reason: str) -> None:
    engine, first, second = Engine(), Reply("s", None), Reply("s", None)
    engine.order(first, "a")
    engine.order(second, "b")
    assert engine.emit("a0", parcel, token) is None
    assert reason in (engine.delivery.reason or "")
    assert first.drain() == second.drain() == [{"index": 0, "error": engine.delivery.reason}]


def test_only_prompt_rows_bypass_the_prefix_cache() -> None:
    skips = [Engine().order(Reply("s", start)).skip_reading_prefix_cache for start in (None, 0, 1, 2)]
    assert skips == [False, True, True, False]
    with pytest.raises(RequestError, match="3 tokens"):
        Engine().order(Reply("s", 3))


def test_a_closed_or_abandoned_reply_releases_its_projection() -> None:
    engine, closed, abandoned = Engine(), Reply("closed", None), Reply("abandoned", None)
    engine.order(closed, "a")
    engine.order(abandoned, "b")
    assert engine.delivery.sources_in_use() == {"closed", "abandoned"}
    engine.delivery.close(closed)
    del abandoned
    gc.collect()
    assert not engine.delivery.sources_in_use()
