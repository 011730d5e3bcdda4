"""Pairing rows with accepted tokens. A row here is one byte: its position."""

from types import SimpleNamespace
from typing import Any

from hypothesis import given, settings
from hypothesis import strategies as st

from credence_tap.messages import INTERNAL_KEY, Order, Parcel, StepRows
from credence_tap.scheduler import PromptCursor, SchedulerTap, pack


def rows(start: int, stop: int, sampled: int = 1) -> StepRows:
    return StepRows(start, 1, bytes(range(start, stop)), [-float(p) for p in range(stop - sampled, stop)])


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 20), st.lists(st.tuples(st.integers(1, 9), st.none() | st.floats(0, 1)), max_size=12))
def test_prompt_rows_come_once_whatever_the_chunks_and_preemptions(
    start: int, steps: list[tuple[int, float | None]]
) -> None:
    cursor, computed = PromptCursor(start, 20), 0
    for size, kept in [*steps, (21, None)]:
        cursor.take(rows(computed, computed + size))
        computed = computed + size if kept is None else int((computed + size) * kept)
    assert cursor.flush() == bytes(range(start, 20))
    assert cursor.flush() == b""


def test_a_gap_in_the_prompt_rows_is_noticed() -> None:
    cursor = PromptCursor(2, 9)
    cursor.take(rows(0, 4))
    cursor.take(rows(5, 10))
    assert cursor.flush() is None


def test_rows_of_rejected_drafts_are_dropped() -> None:
    assert pack(rows(3, 9, sampled=4), 5, 2, b"") == Parcel(b"", bytes([5, 6]), [-5, -6])


def test_rows_of_other_positions_or_too_few_are_refused() -> None:
    assert pack(rows(5, 6), 4, 1, b"") is None
    assert pack(rows(5, 6), 5, 2, b"") is None


class Request:
    request_id = "r"
    num_tokens = num_prompt_tokens = 6

    def __init__(self, prompt_from: int | None) -> None:
        self.sampling_params = SimpleNamespace(extra_args={INTERNAL_KEY: Order("t", "s", prompt_from).pack()})


class Scheduler:
    """A scheduler of one request, which it forgets in the update that brings its token."""

    def __init__(self, prompt_from: int | None = None) -> None:
        self.requests = {"r": Request(prompt_from)}
        SchedulerTap(self)

    def update_from_output(self, scheduled: Any, output: Any) -> Any:
        if not output.tokens:
            return {}
        self.requests.pop("r").num_tokens += len(output.tokens)
        sent = SimpleNamespace(request_id="r", new_token_ids=output.tokens, kv_transfer_params={"theirs": 1})
        return {0: SimpleNamespace(outputs=[sent])}

    def step(self, found: object, tokens: list[int]) -> Any:
        scheduled = SimpleNamespace(num_scheduled_tokens={"r": 1})
        result = self.update_from_output(scheduled, SimpleNamespace(credence_tap=found, tokens=tokens))
        return result and result[0].outputs[0].kv_transfer_params


def test_the_first_token_brings_the_prompt_rows_of_all_chunks() -> None:
    scheduler = Scheduler(prompt_from=1)
    scheduler.step({"r": rows(0, 3)}, [])
    parcel = Parcel(bytes([1, 2, 3, 4]), bytes([5]), [-5])
    assert scheduler.step({"r": rows(3, 6)}, [7]) == {"theirs": 1, INTERNAL_KEY: parcel}


def test_lost_rows_and_a_workers_fault_are_passed_on() -> None:
    assert Scheduler().step({}, [7])[INTERNAL_KEY] is None
    assert Scheduler().step("Broken.", [7])[INTERNAL_KEY] == "Broken."


def test_a_fault_leaves_vllms_output_whole_and_is_reported() -> None:
    assert "internal fault" in Scheduler().step({"r": "no rows"}, [7])[INTERNAL_KEY]
